# Each risk factor alone and all together, by lme4 and emmeans.
# Usage: Rscript emmeans_factors.R DATA.csv FACTOR+FACTOR OUT.json
suppressMessages({library(lme4); library(emmeans)})
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
factors <- strsplit(args[2], "+", fixed = TRUE)[[1]]
timing <- system.time(for (terms in c(factors, args[2])) {
  formula <- as.formula(sprintf("rnfl ~ years * (%s) + (years | patient) + (years | patient:eye)", terms))
  fit <- lmer(formula, data = visits, REML = FALSE, control = lmerControl(calc.derivs = FALSE))
  if (is.character(visits[[terms]])) pairs(emtrends(fit, terms, var = "years", lmer.df = "asymptotic"))
})
jsonlite::write_json(list(seconds = timing[["user.self"]]), args[3], auto_unbox = TRUE, digits = NA)

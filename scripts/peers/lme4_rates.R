# lme4's maximum-likelihood fit of the paper's Gaussian model. Usage: lme4_rates.R DATA.csv OUT.json
suppressMessages(library(lme4))
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
seconds <- system.time(
  fit <- lmer(rnfl ~ years + (years | patient:eye), data = visits, REML = FALSE)
)[["elapsed"]]
jsonlite::write_json(
  list(seconds = seconds, log_likelihood = as.numeric(logLik(fit))),
  args[2], auto_unbox = TRUE, digits = NA
)

# lme4's maximum-likelihood fit, with each eye's line. Usage: lme4_rates.R DATA.csv FORMULA OUT.json
suppressMessages(library(lme4))
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
seconds <- system.time({
  fit <- lmer(as.formula(args[2]), data = visits, REML = FALSE)
  lines <- ranef(fit, condVar = TRUE)
})[["elapsed"]]
jsonlite::write_json(list(seconds = seconds), args[3], auto_unbox = TRUE, digits = NA)

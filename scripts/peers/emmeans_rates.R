# Coefficients, group rates and contrasts by lme4 and emmeans, as JSON, with the seconds they took.
# Usage: Rscript emmeans_rates.R VISITS.csv OUTCOME 'age * sex + band' GROUP [univariable]
# Covariates are columns with one value per eye. Numbers are centred at the mean over the eyes.
suppressMessages({library(lme4); library(emmeans)})
arguments <- commandArgs(TRUE)
visits <- read.csv(arguments[1], stringsAsFactors = TRUE)
visits$patient <- factor(visits$patient)
visits$id <- interaction(visits$patient, visits$eye, drop = TRUE)
first <- !duplicated(visits$id)
columns <- all.vars(reformulate(arguments[3]))
for (name in columns) {
  if (is.numeric(visits[[name]])) visits[[name]] <- visits[[name]] - mean(visits[[name]][first])
}
fit <- function(covariates) {
  terms <- sprintf("years * (%s) + (years | patient) + (years | id)", covariates)
  lmer(reformulate(terms, arguments[2]), visits, REML = FALSE, control = lmerControl(calc.derivs = FALSE))
}
slopes <- function(model) {
  table <- coef(summary(model))
  rows <- startsWith(rownames(table), "years:")
  data.frame(term = sub("years:", "", rownames(table)[rows]), estimate = table[rows, 1], se = table[rows, 2], row.names = NULL)
}
seconds <- system.time({
  model <- fit(arguments[3])
  # One row per eye in the grid's data gives the cohort's own mix of the other covariates.
  others <- setdiff(columns[!sapply(visits[columns], is.numeric)], c(arguments[4], all.vars(reformulate(grep(":", labels(terms(reformulate(arguments[3]))), value = TRUE) |> c("1")))))
  trends <- emtrends(model, arguments[4], var = "years", weights = "proportional", nuisance = others, wt.nuis = "proportional",
                     lmer.df = "asymptotic", data = transform(visits[first, ], years = seq(0, 1, length.out = sum(first))))
  found <- list(log_likelihood = as.numeric(logLik(model)), adjusted = slopes(model), groups = as.data.frame(trends),
                contrasts = as.data.frame(contrast(trends, "revpairwise", adjust = "none")))
  if (length(arguments) > 4) found$unadjusted <- do.call(rbind, lapply(columns, function(name) slopes(fit(name))))
})[["elapsed"]]
cat(jsonlite::toJSON(c(found, seconds = seconds), digits = 8, auto_unbox = TRUE, pretty = TRUE))

# lme4's log-likelihood and coefficients for a change of slope and for a curve, as JSON.
# Usage: Rscript lme4_trajectories.R uwhvf_visits.csv
# The pretend event of an even-numbered patient is at 1.5 years in the right eye and 2.5 in the left.
suppressMessages({library(lme4); library(splines)})
visits <- subset(read.csv(commandArgs(TRUE)[1]), patient %% 3 == 0)
visits$id <- paste(visits$patient, visits$eye)
event <- ifelse(visits$patient %% 2 == 0, ifelse(visits$eye == "OD", 1.5, 2.5), Inf)
visits$slope_change <- pmax(visits$years - event, 0)
visits$step <- 1 * (visits$years > event)
formulas <- list(
  change = mtd ~ years + slope_change + step + (years | patient) + (years + slope_change | id),
  curve = mtd ~ ns(years, 4) + (years | patient) + (years | id)
)
found <- lapply(formulas, function(formula) {
  fit <- lmer(formula, visits, REML = FALSE, control = lmerControl("bobyqa"))
  list(log_likelihood = as.numeric(logLik(fit)), fixed = as.list(fixef(fit)), fit = fit)
})
times <- data.frame(years = c(0, 1, 5))
found$curve$means <- as.list(predict(found$curve$fit, times, re.form = NA))
names(found$curve$means) <- times$years
found$change$eye_change_scale <- attr(VarCorr(found$change$fit)$id, "stddev")[["slope_change"]]
found$change$fit <- found$curve$fit <- found$curve$fixed <- NULL
note <- sprintf("lme4 %s on the real fields, by scripts/peers/lme4_trajectories.R.", packageVersion("lme4"))
cat(jsonlite::toJSON(c(note = note, found), digits = 8, auto_unbox = TRUE, pretty = TRUE), "\n")

# The paper's iterated fit in lme4, over a 21-point grid of powers and bootstrap samples of patients.
# Usage: lme4_growth.R DATA.csv OUT.json GRID_FITS BOOTSTRAP_FITS
suppressMessages(library(lme4))
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
visits <- visits[visits$area > 0, ]
control <- lmerControl(calc.derivs = FALSE, check.conv.singular = "ignore")
fixed <- "z ~ years + years:hypercholesterolemia + years:hypertension"
random <- "+ (0 + working | patient) + (0 + working | patient:eye)"

iterate <- function(data, power) {
  data$z <- if (power == 0) log(data$area) else (data$area^power - 1) / power
  data$working <- 1
  for (step in 1:20) {
    formula <- as.formula(paste(fixed, if (step > 1) "+ working", random))
    fit <- lmer(formula, data, REML = FALSE, control = control)
    b <- fixef(fit)
    updated <- b[["years"]] + b[["years:hypercholesterolemia"]] * data$hypercholesterolemia +
      b[["years:hypertension"]] * data$hypertension
    if (max(abs(updated / data$working - 1)) < 1e-3) break
    data$working <- updated
  }
  as.numeric(logLik(fit)) + (power - 1) * sum(log(data$area))
}

resample <- function(rows) {
  drawn <- sample(rows, replace = TRUE)
  data <- visits[unlist(drawn), ]
  data$patient <- rep(seq_along(drawn), lengths(drawn))
  data
}

set.seed(1)
rows <- split(seq_len(nrow(visits)), visits$patient)
powers <- head(0.45 + c(0, outer(c(-1, 1), 1:9 / 20), 0.5, 0.55), as.integer(args[3]))
samples <- as.integer(args[4])
seconds <- system.time({
  heights <- sapply(powers, function(power) iterate(visits, power))
  for (i in seq_len(samples)) iterate(resample(rows), 0.45)
})[["elapsed"]]
jsonlite::write_json(
  list(seconds_per_fit = seconds / (length(powers) + samples), log_likelihood = heights[1]),
  args[2], auto_unbox = TRUE, digits = NA
)

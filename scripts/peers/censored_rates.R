# A model of rnfl that is censored at its lowest value, by brms or MCMCglmm, as JSON.
# Usage: Rscript censored_rates.R DATA.csv gaussian|student|mcmcglmm ITERATIONS OUT.json
# The time is one chain's own CPU time, without compiling or loading the draws.
suppressMessages(library(posterior))
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
visits$id <- factor(paste(visits$patient, visits$eye))
visits$low <- -1 * (visits$rnfl == min(visits$rnfl))
iterations <- as.integer(args[3])
found <- list()
if (args[2] == "mcmcglmm") {
  visits$from <- ifelse(visits$low, -Inf, visits$rnfl)
  prior <- list(R = list(V = 1, nu = 0.002), G = list(list(V = diag(2), nu = 0.002)))
  timing <- system.time(fit <- MCMCglmm::MCMCglmm(
    cbind(from, rnfl) ~ years, ~ us(1 + years):id, family = "cengaussian", data = visits, prior = prior,
    nitt = iterations, burnin = iterations / 5, thin = 1, verbose = FALSE))
  seconds <- timing[["user.self"]]
  draws <- as_draws_matrix(unclass(cbind(fit$Sol, fit$VCV[, -2])))
} else {
  suppressMessages({library(brms); library(cmdstanr)})
  formula <- as.formula(sprintf('rnfl | cens(low) ~ 0 + Intercept + years + (years | gr(id, dist = "%s"))', args[2]))
  model <- cmdstan_model(write_stan_file(stancode(formula, data = visits)))
  start <- list(list(b = c(mean(visits$rnfl), 0), sigma = sd(visits$rnfl)))
  timing <- system.time(fit <- model$sample(unclass(standata(formula, data = visits)), chains = 1, seed = 1, init = start,
                                            iter_warmup = min(iterations / 2, 1000), iter_sampling = iterations - min(iterations / 2, 1000)))
  seconds <- timing[["user.child"]] + timing[["sys.child"]]
  draws <- fit$draws(c("b", "sd_1", "cor_1", "sigma", if (args[2] == "student") "df_1"))
  if (nlevels(visits$id) < 500) {
    slopes <- unclass(fit$draws("r_1_2", format = "matrix")) + c(fit$draws("b[2]"))
    found$eyes <- data.frame(eye = levels(visits$id), slope = colMeans(slopes), slope_sd = apply(slopes, 2, sd), row.names = NULL)
  }
}
table <- as.data.frame(summarise_draws(draws, "mean", "sd", "ess_bulk", "ess_tail"))
jsonlite::write_json(c(list(seconds = seconds, least_ess = min(table$ess_bulk, table$ess_tail), population = table), found),
                     args[4], auto_unbox = TRUE, digits = 5)

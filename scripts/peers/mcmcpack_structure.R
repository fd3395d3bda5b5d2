# MCMCregress at the paper's settings on each eye's whole series, and mcr's Passing-Bablok slope.
# Usage: mcmcpack_structure.R DATA.csv SCALE EYES OUT.json
suppressMessages({
  library(MCMCpack)
  library(mcr)
})
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
scale <- as.numeric(args[2])
eyes <- head(split(visits, visits$patient), as.integer(args[3]))
fit <- function(i) {
  prior <- coef(summary(lm(I(scale * rim_area) ~ years, eyes[[i]])))["years", ]
  seconds <- system.time(
    draws <- MCMCregress(
      ms ~ years, eyes[[i]], burnin = 50000, mcmc = 200000, thin = 5, seed = i,
      b0 = c(0, prior[[1]]), B0 = diag(c(0, prior[[2]]^-2)), c0 = 0.001, d0 = 0.001
    )[, "years"]
  )[["elapsed"]]
  limits <- quantile(draws, c(0.025, 0.975), names = FALSE)
  data.frame(
    seconds, slope = mean(draws), slope_sd = sd(draws),
    slope_lower = limits[1], slope_upper = limits[2]
  )
}
fits <- do.call(rbind, lapply(seq_along(eyes), fit))
scale_seconds <- system.time(
  mcreg(visits$rim_area, visits$ms, method.reg = "PBequi", method.ci = "analytical")
)[["elapsed"]]
jsonlite::write_json(
  list(eyes = fits, scale_seconds = scale_seconds), args[4], auto_unbox = TRUE, digits = NA
)

# One default brms chain of the paper's model. Usage: brms_rates.R DATA.csv FAMILY OUT.json
# brms writes the program and data, and cmdstanr runs them, as brm(backend = "cmdstanr") does.
# The time is the chain's own CPU time, without compiling or loading the draws.
suppressMessages({library(brms); library(cmdstanr); library(posterior)})
args <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(args[1])
visits$id <- paste(visits$patient, visits$eye)
formula <- as.formula(sprintf('rnfl ~ years + (years | gr(id, dist = "%s"))', args[2]))
model <- cmdstan_model(write_stan_file(stancode(formula, data = visits)))
data <- unclass(standata(formula, data = visits))
timing <- system.time(fit <- model$sample(data, chains = 1, seed = 1))
names <- c("b_Intercept", "b", "sd_1", "cor_1", "sigma", if (args[2] == "student") "df_1")
table <- summarise_draws(fit$draws(names), "mean", "sd", "ess_bulk", "ess_tail")
jsonlite::write_json(
  list(
    version = as.character(packageVersion("brms")),
    seconds = timing[["user.child"]] + timing[["sys.child"]],
    least_ess = min(table$ess_bulk, table$ess_tail),
    population = as.data.frame(table)
  ),
  args[3], auto_unbox = TRUE, digits = NA
)

# The p value of each trial's last visit by MMRM: change from baseline, unstructured covariance.
# Usage: Rscript mmrm_trials.R TRIALS.csv
suppressMessages(library(mmrm))
for (trial in split(read.csv(commandArgs(TRUE)[1]), ~trial)) {
  trial$first <- ave(trial$y * (trial$years == 0), trial$patient, FUN = sum)
  later <- transform(trial[trial$years > 0, ], change = y - first, patient = factor(patient), treated = arm == "treated")
  later$visit <- relevel(factor(later$years), as.character(max(later$years)))
  fit <- mmrm(change ~ visit * (first + treated) + us(visit | patient), later)
  cat(summary(fit)$coefficients["treatedTRUE", "Pr(>|t|)"], "\n")
}

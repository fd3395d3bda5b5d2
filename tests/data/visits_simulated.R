# Writes visits_simulated.rds and .rda: the table CLEAN of tests/visits/test_files.py.
days <- c(0, 400, 800, 13, 500, 0, 731)
visits <- tibble::tibble(
  patient = rep(c("007", "7"), c(5, 2)),
  eye = factor(rep(c("OD", "OS"), c(3, 4))),
  years = as.Date("2015-03-01") + days,
  md = c(-1.25, -2.5, -3, 0.5, 0.25, -10.75, -1200.5),
  town = rep(c("Besan\u00e7on", "K\u00f6ln"), c(5, 2)),
  midnight = as.POSIXct(format(years), tz = "Europe/London"),
  since = as.difftime(days / 7, units = "weeks"),
  stored_as_integer = data.table::as.IDate(years),
  surgery = as.Date(c(NA, "2016-06-01", rep(NA, 5))),
  record = bit64::as.integer64(c(rep("1234567890123456789", 5), "1234567890123456788", NA)),
  site = haven::labelled_spss(c(1, 1, 1, 1, 1, 2, 9), c(North = 1, South = 2), na_values = 9),
  stage = factor(c(rep("early", 6), NA)),
  count = c(1:6, NA),
  notes = as.list(1:7)
)
patients <- data.frame(patient = c("007", "7"), age = c(60L, 70L))
saveRDS(visits, "visits_simulated.rds")
save(patients, visits, days, file = "visits_simulated.rda", compress = "xz")

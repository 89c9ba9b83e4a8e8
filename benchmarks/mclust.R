# Runs mclust's default search on each CSV file, and prints its seconds and its rows' groups.
suppressMessages(library(mclust))
for (path in commandArgs(trailingOnly = TRUE)) {
  rows <- read.csv(path)
  set.seed(0)
  seconds <- system.time(fit <- try(Mclust(rows, verbose = FALSE), silent = TRUE))[["elapsed"]]
  if (inherits(fit, "Mclust")) cat(seconds, fit$classification, "\n") else cat("nan\n")
}

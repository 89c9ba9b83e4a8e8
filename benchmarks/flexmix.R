# Time flexmix on a mixture of Poisson regressions: Rscript flexmix.R ROWS.csv START.csv
# Prints the seconds of a pass, those of a whole fit, and that fit's log-likelihood.
suppressMessages(library(flexmix))
paths <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(paths[1])
start <- as.matrix(read.csv(paths[2]))

timed <- function(steps, tolerance) {
  control <- list(iter.max = steps, tolerance = tolerance, minprior = 0)
  model <- FLXMRglm(family = "poisson")
  time <- system.time(
    fit <- flexmix(y ~ ., data = rows, cluster = start, model = model, control = control)
  )
  list(seconds = time[["elapsed"]], fit = fit)
}

invisible(timed(1, 0))
pass <- (timed(5, 0)$seconds - timed(1, 0)$seconds) / 4
whole <- timed(1000, 1e-10)
cat(sprintf("%.17g", c(pass, whole$seconds, whole$fit@logLik)))

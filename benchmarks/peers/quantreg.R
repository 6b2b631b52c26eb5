suppressMessages(library(quantreg))
options(warn = -1)
set.seed(1)

fit <- function(X, y, quantiles, method, replicates = 0) {
  X <- cbind(1, X)
  if (method == "pfnb") return(as.matrix(rq.fit.pfnb(X, y, quantiles)$coefficients))
  coefficients <- sapply(quantiles, function(tau) rq.fit(X, y, tau, method = method)$coefficients)
  if (replicates > 0) {
    boot.rq(X, y, quantiles, R = replicates, bsmethod = "pxy", coef = coefficients[, 1])
  }
  coefficients
}

predict_levels <- function(model, X, levels) cbind(1, X) %*% model

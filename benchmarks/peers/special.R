# For censored jobs, the last column of X is the event.
suppressMessages({library(quantreg); library(survival); library(splines); library(ranger)})
options(warn = -1)

fit <- function(X, y, job, quantiles) {
  d <- data.frame(X, y = y)
  event <- X[, ncol(X)]
  features <- X[, -ncol(X), drop = FALSE]
  model <- switch(job,
    portnoy = coef(crq(Surv(log(y), event) ~ features, method = "Portnoy"), quantiles),
    peng_huang = coef(crq(Surv(log(y), event) ~ features, method = "PengHuang"), quantiles),
    curve = lapply(quantiles, function(tau) nlrq(y ~ SSlogis(x1, a, m, s), d, tau = tau)),
    splines = {
      knots <- quantile(d$x1, 1:3 / 4)
      found <- rq(y ~ bs(x1, knots = knots) * (x2 + x3), quantiles, d, method = "fn")
      summary(found, se = "ker")
      found
    },
    one_curve = survfit(Surv(y, event) ~ 1),
    forest = ranger(x = features, y = Surv(y, event), num.trees = 100, min.bucket = 15, mtry = 3,
                    time.interest = 200, oob.error = FALSE, num.threads = 0, seed = 1, verbose = FALSE)
  )
  list(job = job, model = model)
}

predict_levels <- function(fitted, X, levels) {
  model <- fitted$model
  switch(fitted$job,
    curve = sapply(model, function(one) predict(one, data.frame(X))),
    splines = predict(model, data.frame(X)),
    one_curve = matrix(quantile(model, levels)$quantile, nrow(X), length(levels), byrow = TRUE),
    forest = {
      curves <- predict(model, X, num.threads = 0)
      sapply(levels, function(tau) timepoints(curves)[rowSums(curves$survival > 1 - tau) + 1])
    },
    exp(cbind(1, X[, -ncol(X)]) %*% model)
  )
}

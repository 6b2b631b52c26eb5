library(ranger)

fit <- function(X, y, trees = 500, leaf = NULL, features = NULL) {
  ranger(x = X, y = y, num.trees = trees, min.bucket = leaf, mtry = features, quantreg = TRUE,
         oob.error = FALSE, num.threads = 0, seed = 1, verbose = FALSE)
}

predict_levels <- function(model, X, levels) {
  predict(model, X, type = "quantiles", quantiles = levels, num.threads = 0)$predictions
}

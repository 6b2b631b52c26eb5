# Time one R adapter on the job in a folder. `worker.py` is its twin.
arguments <- commandArgs(trailingOnly = TRUE)
source(arguments[1])
folder <- arguments[2]
seconds <- as.numeric(arguments[4])
settings <- eval(parse(text = arguments[5]))

read <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}
read_matrix <- function(name) {
  values <- matrix(read(name), ncol = as.integer(arguments[3]), byrow = TRUE)
  colnames(values) <- paste0("x", seq_len(ncol(values)))
  values
}
best_time <- function(work) {
  times <- c()
  while (sum(times) <= seconds && length(times) < 200) {
    result <- NULL
    start <- Sys.time()
    result <- work()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = min(times), result = result)
}

X <- read_matrix("X")
X_test <- read_matrix("X_test")
y <- read("y")
levels <- read("levels")
fitted <- best_time(function() do.call(fit, c(list(quote(X), quote(y)), settings)))
predicted <- best_time(function() predict_levels(fitted$result, X_test, levels))
writeBin(c(fitted$seconds, predicted$seconds, t(predicted$result)), file.path(folder, "result"))

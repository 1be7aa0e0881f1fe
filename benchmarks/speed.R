# Seconds that R's importances take, for timing.py. The file's last column is y.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], header = FALSE)
names(data)[ncol(data)] <- "y"
n_trees <- as.integer(arguments[2])
mtry <- as.integer(arguments[3])
if (arguments[4] == "1") data$y <- factor(data$y)
seconds <- function(expression) system.time(expression)[["elapsed"]]
report <- function(name, value) cat(name, "\t", value, "\n", sep = "")

if (requireNamespace("ranger", quietly = TRUE)) {
  fit <- function(importance) seconds(ranger::ranger(
    y ~ ., data, num.trees = n_trees, mtry = mtry, min.node.size = 1, num.threads = 1,
    importance = importance, verbose = FALSE, seed = 1
  ))
  # What its plain permutation adds to its own fit.
  report("ranger", median(replicate(5, fit("permutation") - fit("none"))))
}

# Ten trees, as all would take hours.
if (arguments[5] == "1" && requireNamespace("party", quietly = TRUE)) {
  set.seed(1)
  controls <- party::cforest_unbiased(ntree = 10, mtry = mtry)
  forest <- party::cforest(y ~ ., data, controls = controls)
  report("R party", seconds(party::varimp(forest, conditional = TRUE)) * n_trees / 10)
}

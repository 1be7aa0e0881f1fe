# Seconds per tree of R's importances, for speed.py. The file's last column is y.
data <- read.csv(commandArgs(trailingOnly = TRUE)[1], header = FALSE)
names(data)[ncol(data)] <- "y"
seconds <- function(expression) system.time(expression)[["elapsed"]]
report <- function(name, value) cat(name, "\t", value, "\n", sep = "")

if (requireNamespace("ranger", quietly = TRUE)) {
  fit <- function(importance) seconds(ranger::ranger(
    y ~ ., data, num.trees = 200, mtry = 4, min.node.size = 1, num.threads = 1,
    importance = importance, verbose = FALSE, seed = 1
  ))
  added <- replicate(5, fit("permutation") - fit("none"))
  report("ranger, unconditional, added", median(added) / 200)
}

# On more rows, party takes minutes per tree.
if (nrow(data) <= 1000 && requireNamespace("party", quietly = TRUE)) {
  set.seed(1)
  controls <- party::cforest_unbiased(ntree = 10, mtry = 4)
  forest <- party::cforest(y ~ ., data, controls = controls)
  report("R party, conditional", seconds(party::varimp(forest, conditional = TRUE)) / 10)
}

# The R side of sessions.Ranger: reads the data from the working directory, then answers each
# command on standard input with one line.

arguments <- commandArgs(trailingOnly = TRUE)
regression <- endsWith(arguments[1], "Regressor")
extra <- startsWith(arguments[1], "ExtraTrees")
setting <- setNames(
  as.list(as.integer(arguments[2:8])),
  c("trees", "threads", "seed", "max_features", "max_depth", "min_samples_split", "columns")
)
categorical <- as.integer(arguments[-(1:8)]) + 1

read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
read_features <- function(name, rows) {
  features <- if (file.exists(name)) {
    matrix(read_doubles(name), nrow = rows)
  } else {
    cells <- matrix(read_doubles(paste0(name, ".cells")), ncol = 3) # row, column, value
    Matrix::sparseMatrix(
      cells[, 1], cells[, 2], x = cells[, 3], dims = c(rows, setting$columns), index1 = FALSE
    )
  }
  colnames(features) <- paste0("x", seq_len(ncol(features)))
  if (length(categorical)) {
    features <- as.data.frame(features)
    features[categorical] <- lapply(features[categorical], factor)
  }
  features
}

y <- read_doubles("y")
x <- read_features("X", length(y))
x_test <- read_features("X_test", length(read_doubles("y_test")))
weights <- if (file.exists("weights")) read_doubles("weights")
if (!regression) y <- factor(y)
installed <- requireNamespace("ranger", quietly = TRUE)
invisible(gc())

commands <- list(
  version = function() if (installed) format(packageVersion("ranger")) else "",
  fit = function() {
    model <<- ranger::ranger(
      x = x, y = y, case.weights = weights,
      num.trees = setting$trees, mtry = setting$max_features, max.depth = setting$max_depth,
      min.node.size = setting$min_samples_split - 1, # the largest node that is not split
      splitrule = if (extra) "extratrees", replace = !extra, sample.fraction = 1,
      # Unless told to ignore factors, extra trees inspect every cell of the matrix in R.
      respect.unordered.factors = if (length(categorical)) "order" else "ignore",
      save.memory = inherits(x, "sparseMatrix"), # or sparse input gets a dense index
      oob.error = FALSE, num.threads = setting$threads, seed = setting$seed, verbose = FALSE
    )
    "done"
  },
  predict = function() {
    answer <- predict(model, x_test, num.threads = setting$threads, verbose = FALSE)$predictions
    writeBin(if (regression) answer else as.numeric(levels(answer))[answer], "predictions")
    "predictions"
  },
  leaves = function() {
    sum(vapply(model$forest$child.nodeIDs, function(children) sum(children[[1]] == 0), 0L))
  }
)

input <- file("stdin", "r")
while (length(command <- readLines(input, 1))) {
  cat(commands[[command]](), "\n")
  flush(stdout())
}

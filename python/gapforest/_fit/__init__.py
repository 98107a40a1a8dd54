"""From options and data to a `FittedForest`. Nothing here changes an estimator."""

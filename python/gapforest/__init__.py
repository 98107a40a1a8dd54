"""Fast random forests with scikit-learn's interface and RF-GAP proximities."""

"""scikit-learn's protocol: methods that read their input, and hand it to a fit or an analysis."""

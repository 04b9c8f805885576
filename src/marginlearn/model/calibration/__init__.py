"""Turn out-of-fold results into probabilities and thresholds."""

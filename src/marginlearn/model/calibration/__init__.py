"""Turn out-of-fold results into probabilities, intervals and thresholds."""

"""Errors, input checks, atomic writes and estimator state. Private."""

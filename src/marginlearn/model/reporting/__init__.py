"""Describe a fitted model: for `info`, in sentences, and for the report."""

"""Losses and miners, called as those of pytorch-metric-learning are."""

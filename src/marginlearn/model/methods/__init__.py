"""The metrics and the heads that a model can be made of."""

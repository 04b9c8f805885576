"""The model file: a fitted model as named fields and arrays. Opening one runs no code."""

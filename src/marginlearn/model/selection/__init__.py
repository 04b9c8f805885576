"""Choose a method by cross-validation, within a budget of time."""

"""The kernel SVM: the estimator, and apart from it the solver and the decision function."""

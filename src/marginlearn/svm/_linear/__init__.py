"""The linear SVM: the estimator, and apart from it the solvers."""

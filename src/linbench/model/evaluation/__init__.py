"""Judging a model: metrics, folds, standard errors and intervals."""

"""Fitting, judging, storing and using a model."""

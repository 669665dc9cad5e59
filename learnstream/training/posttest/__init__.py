"""Fitting the post-test model."""

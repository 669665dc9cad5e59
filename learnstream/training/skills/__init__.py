"""Fitting each skill model."""

"""Fitting, cross-validation and reports. The only package that imports torch."""

"""Fitting bundles, and the Python API around them. The only package that imports torch."""

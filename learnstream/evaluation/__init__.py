"""Scoring bundles and policies on held-out students. ExpOps needs numpy alone."""

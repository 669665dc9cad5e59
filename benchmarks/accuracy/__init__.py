"""Regenerates the figures and pictures of docs/accuracy.md."""

"""Readers of users' tables and statements: `read` for files, and `live` for single records."""

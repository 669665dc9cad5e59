"""Skill models: what a student knows, from their answers."""

"""Tutoring: when to stop practising a skill, when to review it, and what to ask next."""

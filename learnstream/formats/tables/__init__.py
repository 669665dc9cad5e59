"""Tables, however they were saved: their cells, numbers and dates, and their rows as events."""

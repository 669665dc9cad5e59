"""What the class page shows, worked out from states and trails."""

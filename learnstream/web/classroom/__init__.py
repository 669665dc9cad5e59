"""What the class page shows, worked out from students' states and histories."""

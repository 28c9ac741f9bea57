"""What the knowledge presets are made of: gates, shapes, and a picture of the project."""

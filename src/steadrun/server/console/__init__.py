"""The web console: its pages, and the views of the log that they show."""

"""`terminal`: commands that are judged first, and then run in a sandbox."""

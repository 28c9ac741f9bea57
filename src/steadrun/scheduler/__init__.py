"""What runs next: due runs, their trees, and the connection to Ray."""

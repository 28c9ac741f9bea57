"""Tools that agents write: checking, installing, verifying and running them."""

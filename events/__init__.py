"""Events, the vocabulary in them, and the store that keeps them."""

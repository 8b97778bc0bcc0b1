"""Edit alignment and error rates."""

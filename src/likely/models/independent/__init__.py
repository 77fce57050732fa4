"""Independent rows of one family."""

"""Functions of a fitted forest."""

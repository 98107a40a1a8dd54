"""Choosing parameters and columns, by many forests that are fitted on one reading of a table."""

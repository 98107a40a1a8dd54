"""Fitted forests on their way to and from files, pickles and other libraries."""

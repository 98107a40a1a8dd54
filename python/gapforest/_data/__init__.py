"""Users' tables, targets and weights, turned into what the core takes."""

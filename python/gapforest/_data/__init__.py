"""Users' tables, targets and weights, as the numbers that the core takes.

A table goes one way. `tables.as_table` wraps it, whatever holds it. In `fit`, `survey.Survey`
finds what its columns contain, and `columns.Columns` decides from that how they are read. Then,
and for every later table, `Columns` encodes it. Only the imputer goes back, through `refill`.
"""

"""The command line.

A table goes from `sources` (a file as batches of cells) through `notation` (text as numbers and
times) to `reading` (a kind for each column), with `advice` on whatever looks misread. `training`
fits the forest, and `summary` gives an account of it. `program` runs one of `fit`, `predict`,
`audit` and `demo`. `demo` takes arrays straight to `training`, and so needs no extra package.
"""

"""The command line.

A table goes from `sources` (a file as batches of cells) through `notation` (text as numbers and
times) to `reading` (a kind for each column), with `advice` on whatever looks misread. `program`
runs one of `fit`, `predict`, `audit` and `demo`. Only `demo` works without the extra ``cli``.
"""

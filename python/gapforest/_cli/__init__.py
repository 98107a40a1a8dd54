"""The command line.

`sources` opens a file as batches of cells, through `text` and `layout` if it is text or a workbook.
`reading` finds each column's notation among those of `numbers` and `times`, and `spellings` matches
levels. `dataset` makes of these what `training` fits, and `summary` gives an account of it.
`program` runs one of `fit`, `predict`, `audit` and `demo`. `demo` takes arrays straight to
`training`, and so needs no extra package.
"""

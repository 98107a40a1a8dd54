"""Benchmarks of gapforest against other forests. Run `python -m bench --help`.

datasets  what is learnt, with which settings and how many trees
peers     the libraries, behind one interface
probes    what is measured, inside a library's own process
runner    those processes, their time limits and their order
results   the measurements, their medians and their file
suites    which measurements are wanted, and their tables
report    Markdown and the chart
"""

"""What every area shares. It imports none of them.

data     data, and the forest to grow on it
peers    the libraries' interface, gapforest and scikit-learn
measure  time and memory, inside a library's own process
catalog  what the areas have registered
results  the measurements, their medians and their file
report   Markdown
ledger   what a table asks for its figures
runner   the processes, their time limits and their order
"""

"""One self-contained page about a fitted forest and its training data.

`findings` asks the forest, `tasks` and `measures` score its predictions, and `checks` tests whether
those scores can be trusted; these need no extra package. `sections` and `charts` lay the answers
out, and `page` fills the templates. Charts are plain SVG and HTML, so that the browser draws the
users' text, in any script and at any width.
"""

"""One self-contained page about a fitted forest and its training data.

`findings` asks the forest, `sections` and `charts` lay the answers out, and `page` fills the
template. Charts are plain SVG and HTML, so that the browser draws the users' text, in any script
and at any width.
"""

from importlib.util import find_spec

if not (find_spec("jinja2") and find_spec("pyarrow")):
    raise ImportError('gapforest.report needs more packages: pip install "gapforest[cli]"')

from gapforest._report.page import Report, report

__all__ = ["Report", "report"]

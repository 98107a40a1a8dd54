"""Sphinx's settings for the site. From the top of the clone: sphinx-build -c docs . build/site

Its sources are the pages as they lie, so that their links work both there and as plain Markdown.
"""

import re
import shutil

import gapforest

project = "gapforest"
release = gapforest.__version__
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 4
default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
napoleon_use_ivar = True
# Types are prose, as in "fitted estimator", and must not be taken for references.
napoleon_use_param = napoleon_use_rtype = False


def add_contents(app, name, source):
    """The pages come in the order of the README's table. One that it lacks is an error."""
    if name == root_doc:
        pages = re.findall(r"^\| \[[^]]+\]\(([\w/-]+)\.md\)", source[0], re.MULTILINE)
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def skip_scikit_learns_members(app, what, name, member, skip, options):
    """Their docstrings refer to its own manual."""
    is_theirs = str(getattr(member, "__module__", "")).startswith("sklearn.")
    return True if is_theirs or name.endswith("_request") else None


def escape_shapes(app, what, name, member, options, lines):
    """To reStructuredText, the name in "of shape (n_features_in_,)" is a link."""
    lines[:] = [re.sub(r"(?<=[a-z])_(?=[,)])", r"\\_", x) if "shape (" in x else x for x in lines]


def add_front_page(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_scikit_learns_members)
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("build-finished", add_front_page)

"""Runs the manual's Python blocks: each page in one namespace, in an empty directory."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
SLOW_PAGES = {"mnist.md"}


def program(page):
    """The page's code, on the lines where it stands, so that a traceback points into the page."""
    text = page.read_text(encoding="utf-8")
    code = ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=pytest.mark.slow if page.name in SLOW_PAGES else ())
        for page in PAGES
        if program(page)
    ],
)
# shap raises these as it is imported, from its own use of matplotlib.
@pytest.mark.filterwarnings("ignore:The set_(bad|over|under) function:PendingDeprecationWarning")
def test_the_examples_run(page, tmp_path, monkeypatch):
    code = program(page)
    if "GAPFOREST_DATA" in code:
        data = os.environ.get("GAPFOREST_DATA") or pytest.skip("GAPFOREST_DATA is not set")
        monkeypatch.setenv("GAPFOREST_DATA", str(Path(data).resolve()))
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    try:
        exec(compile(code, page, "exec"), {"__name__": "__main__"})
    finally:
        pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = LINK.findall(BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []

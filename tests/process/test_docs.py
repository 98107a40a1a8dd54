"""Runs the manual's Python blocks: each page in one namespace, in an empty directory."""

import os
import re
import tomllib
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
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
def test_the_examples_run(page, dataset, tmp_path, monkeypatch):
    code = program(page)
    if "GAPFOREST_DATA" in code:
        dataset("mnist")
        monkeypatch.setenv("GAPFOREST_DATA", str(Path(os.environ["GAPFOREST_DATA"]).resolve()))
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    try:
        # Dask's cluster sets variables in this process, which later tests would inherit.
        with mock.patch.dict(os.environ):
            exec(compile(code, page, "exec"), {"__name__": "__main__"})
    finally:
        pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = LINK.findall(BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_two_commands_install_what_the_test_extra_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    (own,) = (each for each in extras["test"] if each.startswith("gapforest["))
    included = [each for extra in re.findall(r"\w+", own)[1:] for each in extras[extra]]
    listed = (ROOT / "tests/requirements.txt").read_text(encoding="utf-8").splitlines()[1:]

    def names(requirements):
        return {re.match(r"[\w.-]+(\[.*\])?", each)[0] for each in requirements if each != own}

    assert names(extras["cli"] + listed) == names(extras["test"] + included)

import shlex

import pytest

from gapforest.__main__ import main


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(command, status=0, tune=False):
        words = [*shlex.split(command), "--jobs", "1"]
        # A search takes several times as long, and few tests are about it.
        code = main(words if tune or words[0] == "predict" else [*words, "--no-tune"])
        output = capsys.readouterr()
        assert code == status, output.err
        if status:
            assert output.err.count("\n") == 1
        return output

    return run

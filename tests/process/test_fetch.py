"""The script that fetches the benchmark data, against stand-ins for its sources."""

import io
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_equal

from bench import fetch

TABLE = np.array([[1, 2, 0], [3, 4, 1], [5, 255, 1]])


@pytest.fixture(autouse=True)
def served(monkeypatch):
    """Both sources serve the table in this list. No test here reaches the network."""
    tables = [TABLE]

    def urlopen(url, timeout):
        if not tables:
            raise OSError("No route")
        header = "AT,V,PE" if url.endswith(".csv") else ""
        np.savetxt(file := io.BytesIO(), tables[0], delimiter=",", header=header, comments="")
        return io.BytesIO(file.getvalue())

    def fetch_openml(**_):
        # Classes come as text.
        return tables[0][:, :-1].astype(float), tables[0][:, -1].astype(str).astype(object)

    monkeypatch.setattr(fetch, "urlopen", urlopen)
    monkeypatch.setattr(fetch, "fetch_openml", fetch_openml)
    return tables


@pytest.fixture
def small(monkeypatch):
    for name, source in fetch.SOURCES.items():
        sizes = {"shape": TABLE.shape, "total": TABLE.sum(), "train_rows": source.train_rows and 2}
        monkeypatch.setitem(fetch.SOURCES, name, replace(source, **sizes))


def test_every_set_is_written_and_then_left_alone(small, served, tmp_path):
    assert fetch.main([str(tmp_path / "data")]) == 0
    assert {path.stem for path in (tmp_path / "data").iterdir()} == fetch.SOURCES.keys()
    with np.load(tmp_path / "data/power_plant.npz") as file:
        assert_equal(dict(file), {"X": TABLE[:, :2], "y": TABLE[:, 2]})
    with np.load(tmp_path / "data/mnist.npz") as file:
        assert (file["X_test"].tolist(), file["y"].dtype) == ([[5, 255]], np.uint8)
    served.clear()
    assert fetch.main([str(tmp_path / "data")]) == 0


@pytest.mark.parametrize(
    ("tables", "cause"), [([], "No route"), ([TABLE + 1], "changed"), ([TABLE[:2]], "changed")]
)
def test_a_source_that_is_gone_or_changed_leaves_no_file(
    small, served, tables, cause, tmp_path, capsys
):
    served[:] = tables
    assert fetch.main([str(tmp_path), "spambase"]) == 1
    assert cause in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", fetch.SOURCES)
def test_the_real_sets_pass_the_check_and_come_out_as_they_are(name, dataset):
    data = dataset(name)
    X, y = (np.concatenate([data[key] for key in data if key[0] == part]) for part in "Xy")
    found = replace(fetch.SOURCES[name], read=lambda: np.column_stack([X, y])).arrays()
    assert_equal(found, data)
    assert [found[key].dtype for key in data] == [each.dtype for each in data.values()]

import io
import re
import subprocess
import sys

import numpy as np
import pytest

from gapforest.__main__ import main

X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([0, 20], 30)[:, None]
y = np.repeat([0, 1], 30)


def archive(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def listed(output):
    """The (row, label, score) of each line of the table."""
    lines = re.findall(r"^ *(\d+) +(\S+) +(\d+\.\d+) ", output, re.MULTILINE)
    return [(int(row), label, float(score)) for row, label, score in lines]


def test_without_a_file_it_lists_three_rows_of_each_digit():
    output = subprocess.check_output([sys.executable, "-m", "gapforest"], text=True)
    _, labels, scores = zip(*listed(output), strict=True)
    assert float(re.search(r"OOB error: +(\S+)%", output)[1]) < 4
    assert "Test error" not in output
    assert sorted(labels) == sorted("0123456789" * 3)
    assert list(scores) == sorted(scores, reverse=True)


@pytest.mark.parametrize("classes", [["cat", "dog"], [b"cat", b"dog"], [-1.0, 1.0], [False, True]])
def test_a_mislabelled_row_comes_first(tmp_path, capsys, classes):
    truth = np.array(classes)[y]
    labels = truth.copy()
    labels[7] = classes[1]
    (tmp_path / "data.npz").write_bytes(archive(X=X, y=labels, X_test=X[30:], y_test=truth[30:]))
    assert main([str(tmp_path / "data.npz")]) == 0
    output = capsys.readouterr().out
    assert "Test error: 0.00%" in output
    assert listed(output)[0][:2] == (7, labels.astype(str)[7])


UNSUITABLE = {
    "No such file": None,
    "not a readable": b"X,y\n1,2\n",
    "not a zip file": archive(X=X, y=y)[:-50],
    "Object arrays": archive(X=X.astype(object), y=y),
    "named X and y": archive(data=X, y=y),
    "named X_test and y_test": archive(X=X, y=y, X_test=X),
    "one label a row": archive(X=X, y=y[1:]),
    "number of columns": archive(X=X, y=y, X_test=X[:, 1:], y_test=y),
    "both hold text": archive(X=X, y=y, X_test=X, y_test=y.astype(str)),
    "regression targets": archive(X=X, y=X[:, 0]),
    "NaN": archive(X=X, y=np.where(y, np.nan, 0)),
    "infinity": archive(X=X * np.inf, y=y),
}


@pytest.mark.parametrize("cause", UNSUITABLE)
def test_an_unsuitable_file_gets_one_line(tmp_path, capsys, cause):
    path = tmp_path / "data.npz"
    if UNSUITABLE[cause] is not None:
        path.write_bytes(UNSUITABLE[cause])
    assert main([str(path)]) == 1
    output, error = capsys.readouterr()
    assert output == ""
    assert error.count("\n") == 1
    assert cause in error.removeprefix(f"gapforest: {path}: ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fitt t.csv --target y", "There is no command 'fitt'. Did you mean fit?"),
        ("grow", "There is no command 'grow'. It has fit, predict, audit."),
        ("fit t.csv --target y --tree 5", "--tree 5; see gapforest fit --help"),
        ("predict m", "TABLE; see gapforest predict --help"),
        ("data.npz fit", "arguments: fit; see gapforest --help"),
    ],
)
def test_a_mistyped_command_gets_one_line(capsys, words, message):
    assert main(words.split()) == 1
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert error.endswith(f"{message}\n")


@pytest.mark.parametrize(("option", "expected"), [("--help", "audit +list"), ("--version", r"\d")])
def test_the_program_describes_itself(capsys, option, expected):
    with pytest.raises(SystemExit, match="0"):
        main([option])
    assert re.search(expected, capsys.readouterr().out)


def test_a_file_needs_no_suffix_and_its_labels_are_no_terminal_codes(tmp_path, capsys):
    (tmp_path / "data").write_bytes(archive(X=X, y=np.array(["\x1b[2J", "b"])[y]))
    assert main([str(tmp_path / "data")]) == 0
    assert {label for _, label, _ in listed(capsys.readouterr().out)} == {r"\x1b[2J", "b"}


@pytest.mark.slow
def test_mnist_shows_the_four_that_looks_like_a_seven(dataset, tmp_path, capsys):
    np.savez(tmp_path / "mnist.npz", **dataset("mnist"))
    assert main([str(tmp_path / "mnist.npz")]) == 0
    assert (59915, "4") in [line[:2] for line in listed(capsys.readouterr().out)]

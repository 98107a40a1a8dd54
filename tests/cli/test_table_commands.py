"""The commands fit, predict and audit."""

import csv
import gzip
import io
import json
import shlex
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import gapforest as gf
from gapforest._cli import program, sources
from gapforest._cli.arguments import parse
from gapforest._cli.dataset import read_dataset

r = np.random.default_rng(0)
N = 60
FEATURES = pd.DataFrame(
    {
        "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(r.integers(0, 600, N), "D"),
        "city": r.choice(["Zürich", "New York", "a,b", None], N),
        "income": np.where(np.arange(N) % 9 == 4, np.nan, r.uniform(800, 90_000, N).round(2)),
        "visits": r.integers(-5000, 5000, N),
        "member": r.random(N) < 0.5,
    }
)
KINDS = dict(zip(FEATURES, ["time", "category", "number", "number", "number"], strict=True))
PLANS = FEATURES.assign(y=np.where(FEATURES.visits > 0, "yes", "no"))
PRICES = FEATURES.assign(y=(FEATURES.visits / 3 + r.normal(size=N)).round(2))
CLEAN = PRICES.to_csv(index=False, lineterminator="\n")
FIT = "fit t.csv --target y --trees 20"


def write(content, name="t.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read(content, options=""):
    write(content)
    return read_dataset(parse(shlex.split(f"fit t.csv --target y {options}")))


def parsed(output):
    return pd.read_csv(io.StringIO(output.out), engine="pyarrow")


def respelled(spell, columns=("income", "visits", "y"), **options):
    changed = {name: PRICES[name].map(spell, na_action="ignore") for name in columns}
    return PRICES.assign(**changed).to_csv(index=False, **options)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("table", "estimator"), [(PLANS, gf.RandomForestClassifier), (PRICES, gf.RandomForestRegressor)]
)
def test_fit_then_predict_equals_the_python_interface(run, suffix, table, estimator):
    forest = estimator(20, oob_score=True, random_state=0).fit(FEATURES, table.y)
    getattr(table, f"to_{suffix}")(f"t.{suffix}", index=False)
    output = run(f"fit t.{suffix} --target y --trees 20 --model m --json")
    summary = json.loads(output.out)
    assert output.err == ""
    assert (summary["n_rows"], summary["columns"]) == (N, KINDS)
    assert summary["task"] == ("classify" if table is PLANS else "regress")
    assert summary["oob_error"] == forest.oob_error_curve_[-1]
    assert_array_equal(gf.load("m").predict(FEATURES), forest.predict(FEATURES))

    shuffled = table.iloc[::-1, ::-1].assign(extra="x")
    getattr(shuffled, f"to_{suffix}")(f"new.{suffix}", index=False)
    predicted = parsed(run(f"predict m new.{suffix} --coverage 0.8"))
    assert_array_equal(predicted.prediction[::-1], forest.predict(FEATURES))
    if table is PLANS:
        assert_array_equal(predicted.probability_yes[::-1], forest.predict_proba(FEATURES)[:, 1])
        holds_yes = predicted.prediction_set.fillna("").str.contains("yes")
        assert_array_equal(holds_yes[::-1], forest.predict_set(FEATURES, coverage=0.8)[:, 1])
    else:
        interval = forest.predict_interval(FEATURES, coverage=0.8)
        assert_array_equal(predicted[["low", "high"]][::-1].T, interval)


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


GERMAN = respelled(german, ["income", "y", "visits"], sep=";")
SAME_TABLE = {
    "semicolons": (PRICES.to_csv(index=False, sep=";"), ""),
    "tabs": (PRICES.to_csv(index=False, sep="\t"), ""),
    "quotes": (PRICES.to_csv(index=False, quoting=csv.QUOTE_ALL), ""),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 9), ""),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), ""),
    "separate accents": (unicodedata.normalize("NFD", CLEAN), ""),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n  \n,,,,,\n", 3) + "\n\n", ""),
    "spaces": (PRICES.to_csv(index=False, sep=";", na_rep="n/a").replace(";", " ; "), ""),
    "last separator": (CLEAN.replace("\n", ",\n"), ""),
    "capitals": (CLEAN.replace(",y\n", ",Y\n").replace("True", "TRUE"), ""),
    "minus sign": (respelled(lambda x: str(x).replace("-", "\N{MINUS SIGN}")), ""),
    "day first": (PRICES.to_csv(index=False, date_format="%d/%m/%Y"), ""),
    "month first": (PRICES.to_csv(index=False, date_format="%m/%d/%Y"), ""),
    "zone": (PRICES.to_csv(index=False, date_format="%Y-%m-%dT02:00:00+02:00"), ""),
    "question marks": (PRICES.to_csv(index=False, na_rep="?"), ""),
    "decimal comma": (PRICES.to_csv(index=False, sep=";", decimal=","), ""),
    "german": (GERMAN, ""),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding utf-16"),
    "title": ("Sales,,,,,\n,,,,,\n" + CLEAN, "--skip 2"),
    "colons": (PRICES.to_csv(index=False, sep=":"), "--separator :"),
    "sentinel": (PRICES.to_csv(index=False, na_rep="-9"), "--na=-9"),
    "stated marks": (GERMAN, "--decimal , --thousands ."),
    "underscores": (respelled("{:_}".format, ["income"]), "--thousands _"),
    "day of year": (PRICES.to_csv(index=False, date_format="%j of %Y"), "--date-format '%j of %Y'"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_as_people_save_it_is_the_same_table(form):
    content, options = SAME_TABLE[form]
    data = read(content, options)
    assert data.X.equals(pa.table(FEATURES).cast(data.X.schema))
    assert_array_equal(data.y, PRICES.y)
    assert data.warnings == []


REFUSED = {
    "Did you mean 'income'?": (CLEAN, "--drop incme"),
    "is empty": ("", ""),
    "has no rows": ("a,y\n", ""),
    "has 1 row with a value of 'y'": ("a,y\n1,2\n3,\n", ""),
    "No column is left": ("y\n1\n2\n", ""),
    "Give its --encoding": ("é,y\n1,2\n".encode("cp1252"), ""),
    "line 303 ('4,5,6,7') has more": ("title\na,y\n" + "1,2\n" * 300 + "4,5,6,7\n", "--skip 1"),
    "line '4,5,6' has more": ("a,y\n1,2\n4,5,6\n7,8\n", ""),
    "quotation mark": ('a,y\n1,"x\n2,y\n3,z\n', ""),
    "give --separator": ("a:y\n1:2\n3:4\n", ""),
    "more than one date": ("a,y\n01/02/2024,1\n03/04/2024,2\n", ""),
    "--date-format:": (CLEAN, "--date-format %Q"),
    "give --na inf": ("a,y\ninf,1\n3,2\n", ""),
    "must hold numbers, but 'yes'": (PLANS, "--task regress"),
    "must hold labels or numbers": (CLEAN, "--target joined"),
    "'city' is missing in": (CLEAN, "--groups city"),
    "cannot be in --drop": (CLEAN, "--drop y"),
    "Did you mean max_depth?": (CLEAN, "--set max_deth=3"),
    "'max_depth' parameter": (CLEAN, "--set max_depth=-1"),
    "not a whole number above 0": (CLEAN, "--trees 0"),
    "both '.'": (CLEAN, "--thousands . --decimal ."),
    "folder does not exist": (CLEAN, "--report nowhere/r.html"),
    "already uses that file": (CLEAN, "--report t.csv"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_fault_of_the_input_gets_one_line_and_writes_nothing(run, cause):
    content, options = REFUSED[cause]
    write(content)
    output = run(f"{FIT} --model m {options}", status=1)
    assert cause in output.err
    assert (output.out, [path.name for path in Path().iterdir()]) == ("", ["t.csv"])


@pytest.mark.parametrize("name", ["t.parquet", "t.npz", "t.xlsx", "t.csv.gz", "absent.csv"])
def test_an_unreadable_file_is_named(run, name):
    if name != "absent.csv":
        write(CLEAN, name)
    assert name in run(f"fit {name} --target y", status=1).err


WARNED = {
    "--drop id": PLANS.assign(id=[f"c{i}x" for i in range(N)]),
    "numbers the rows": PLANS.to_csv(),
    "has no values": PLANS.assign(blank=np.nan),
    "both 'yes' and 'Yes'": PLANS.assign(y=["yes", "no", "yes", "no", "Yes"] * 12),
    "Left out 2 rows": PLANS.assign(y=PLANS.y[2:]),
    "If it holds numbers": respelled(lambda x: f"under {x}" if x < 0 else x, ["visits"]),
    "'-' counts as missing": respelled(lambda x: "-" if x < 0 else x, ["visits"]),
}


@pytest.mark.parametrize("warning", WARNED)
def test_a_doubtful_table_gets_a_warning(run, warning):
    write(WARNED[warning])
    assert warning in run(FIT).err


@pytest.mark.parametrize(
    ("cells", "options", "task", "y"),
    [
        (["0", "1.0"], "", "classify", [0, 1]),
        (["0", "1"], "--task regress", "regress", [0, 1]),
        (["0.5", "1"], "", "regress", [0.5, 1]),
        (["0.5", "1"], "--task classify", "classify", ["0.5", "1"]),
        (["007", "12"], "", "classify", ["007", "12"]),
        (["TRUE", "false"], "", "classify", ["true", "false"]),
        (["NA", "#1"], "--no-usual-na", "classify", ["NA", "#1"]),
        (list(range(21)), "", "regress", list(range(21))),
        ([2798, 2757, 7391], "", "regress", [2798, 2757, 7391]),
        (["1", "2", "none"], "", "classify", ["1", "2", "none"]),
        (["1 star", "2 stars"], "", "classify", ["1 star", "2 stars"]),
        (["$1.50", "$2"], "", "regress", [1.5, 2]),
    ],
)
def test_the_target_decides_the_task(cells, options, task, y):
    data = read("y,x\n" + "".join(f"{cell},5\n" for cell in cells), options)
    assert (data.task, data.y.tolist()) == (task, y)


def test_options_reach_the_forest(run):
    write(PRICES.assign(shop=np.arange(N) // 3))
    options = (
        "--seed 5 --drop city --groups shop --set min_samples_leaf=4 --set criterion=absolute_error"
    )
    run(f"{FIT} --model m {options} --read-as member=category")
    X = FEATURES.drop(columns="city").astype({"member": str})
    forest = gf.RandomForestRegressor(
        20, criterion="absolute_error", min_samples_leaf=4, random_state=5
    )
    forest.fit(X, PRICES.y, groups=np.arange(N) // 3)
    assert_array_equal(gf.load("m").predict(X), forest.predict(X))


def test_compressed_files_pipes_odd_paths_and_bare_rows_are_read(run, monkeypatch):
    write(CLEAN)
    expected = json.loads(run(f"{FIT} --json").out)["oob_error"]
    write(gzip.compress(CLEAN.encode()), "t.csv.gz")
    odd = "it's [t].CSV" if sys.platform == "win32" else "it's [t]*.CSV"
    write(CLEAN, odd)
    write(CLEAN.partition("\n")[2], "bare.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    for table in ("t.csv.gz", f'"{odd}"', "-", "bare.csv --no-header --target column5"):
        output = run(f"fit --target y --trees 20 --json {table}")
        assert json.loads(output.out)["oob_error"] == expected


def test_predict_reads_columns_as_they_were_fitted(run):
    # Untrimmed text, text that looks like numbers, and numbers that are levels.
    X = pd.DataFrame({"a": [" 01", " 1", " x"] * 20, "b": pd.Categorical([10, 20] * 30)})
    forest = gf.RandomForestRegressor(5, random_state=0).fit(X, np.arange(N) % 6)
    forest.save("m")
    write("B,a,id\n10,01,007\n20.0,1,=1+1\n,,\n10,new,4\n")
    output = run("predict m t.csv --keep id")
    new = pd.DataFrame({"a": [" 01", " 1", None, None], "b": pd.Categorical([10, 20, None, 10])})
    assert_array_equal(parsed(output).prediction, forest.predict(new))
    assert [line.split(",")[0] for line in output.out.split()] == ["id", "007", "'=1+1", "", "4"]
    assert "1 value that the model never saw, such as 'new'" in output.err


def test_batches_give_one_result_or_none(run, monkeypatch):
    write(PRICES)
    run(f"{FIT} --model m")
    monkeypatch.setattr(sources, "_CELLS_A_BATCH", 1)
    many = pd.concat([FEATURES] * 70)
    expected = gf.load("m").predict(many)
    write(many.to_csv(index=False, date_format="%m/%d/%Y"))
    run("predict m t.csv --output out.parquet")
    assert_array_equal(pd.read_parquet("out.parquet").prediction, expected)
    result = json.loads(run("predict m t.csv --json").out)
    assert [row["prediction"] for row in result["predictions"]] == expected.tolist()

    write(many.to_csv(index=False) + "2024-01-01,Bern,tbd,1,True\n")
    write("old", "out.csv")
    error = run("predict m t.csv --output out.csv", status=1).err
    assert "'income' must hold numbers" in error
    assert "--na tbd" in error
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 4
    write(FEATURES.rename(columns={"visits": "visit"}))
    assert "no column 'visits'. Did you mean 'visit'?" in run("predict m t.csv", status=1).err


def test_arrays_are_tables_too(run):
    X, y = r.normal(size=(N, 3)), np.arange(N) % 2
    np.savez("t.npz", X=X, y=y)
    forest = gf.RandomForestClassifier(20, random_state=0).fit(X, y)
    forest.save("plain")
    run("fit t.npz --target y --trees 20 --model m")
    write(pd.DataFrame(X, columns=list("abc")))
    for command in ("predict m t.npz", "predict plain t.npz", "predict plain t.csv"):
        assert_array_equal(parsed(run(command)).probability_1, forest.predict_proba(X)[:, 1])


def test_users_text_is_no_query_formula_or_terminal_code(run):
    name = '"); DROP TABLE t; --\x1b[2J'
    labels = ["=cmd()", "-1", "@x", "+"]
    write(pd.DataFrame({name: np.arange(N) % 4, "y": labels * 15}))
    assert "\x1b" not in run(f"{FIT} --model m").out
    assert list(gf.load("m").feature_names_in_) == [name]
    assert parsed(run("predict m t.csv")).prediction[:4].tolist() == ["'=cmd()", "-1", "'@x", "+"]
    run("predict m t.csv --output out.parquet")
    assert pd.read_parquet("out.parquet").prediction[:4].tolist() == labels


@pytest.mark.parametrize("wrong", ["no", 1e4])
def test_audit_puts_the_wrong_row_first_and_counts_rows_as_the_file_does(run, wrong):
    table = (PLANS if wrong == "no" else PRICES).sort_values("visits", ignore_index=True)
    table.loc[50, "y"] = wrong
    table.loc[3, "y"] = None
    write(table[["visits", "y"]])
    summary = json.loads(run("audit t.csv --target y --trees 40 --output out.tsv --json").out)
    listed = pd.read_csv("out.tsv", sep="\t")
    assert (listed.row[0], listed.given[0], summary["outliers"][0]["row"]) == (50, wrong, 50)
    assert sorted(listed.row) == [row for row in range(N) if row != 3]
    assert listed.outlier_score.is_monotonic_decreasing
    assert len(parsed(run("audit t.csv --target y --trees 20 --top 5 --output -"))) == 5


def test_audit_needs_no_target(run):
    write(FEATURES)
    scores = gf.UnsupervisedForest(20, random_state=0).fit(FEATURES).outlier_scores()
    printed = run("audit t.csv --trees 20 --output out.csv --report r.html").out
    listed = pd.read_csv("out.csv", engine="pyarrow")
    assert_array_equal(listed.outlier_score, scores[listed.row])
    assert listed.row[0] == np.nanargmax(scores)
    assert "outlier_score" in printed
    assert '<section id="outliers">' in Path("r.html").read_text(encoding="utf-8")


def test_without_the_extra_the_commands_name_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert 'pip install "gapforest[cli]"' in run(FIT, status=1).err


@pytest.mark.slow
def test_the_demonstration_needs_no_extra():
    np.savez("t.npz", X=np.arange(20)[:, None], y=np.arange(20) // 10)
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({program._EXTRA_PACKAGES}));"
        "from gapforest.__main__ import main; sys.exit(main(['t.npz']))"
    )
    assert "Most outlying rows" in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )


@pytest.mark.parametrize("command", ["fit", "predict", "audit"])
def test_the_examples_in_the_help_and_the_manual_parse(command):
    words = {"fit": "t --target y", "predict": "m t", "audit": "t"}[command].split()
    parser = parse([command, *words]).parser
    manual = Path(__file__).parents[2].joinpath("docs/command-line.md").read_text(encoding="utf-8")
    lines = [line.strip() for line in (parser.format_help() + manual).splitlines()]
    examples = [
        line for line in lines if line.startswith(f"gapforest {command} ") and "[" not in line
    ]
    assert len(examples) >= 3
    for example in examples:
        assert "." in parse(shlex.split(example)[1:]).table
    for action in parser._actions[1:]:
        assert all(flag in manual for flag in action.option_strings)


def test_parquet_columns_of_any_type_are_read_or_named(run):
    whole = pa.array(np.arange(N, dtype=np.int32) % 7)
    types = [pa.uint8(), pa.float16(), pa.decimal128(12, 2), pa.date32(), pa.time32("s")]
    types += [pa.timestamp("ns", "Asia/Tokyo"), pa.duration("ns"), pa.large_string()]
    columns = {str(t): (whole.cast("int64") if "ns" in str(t) else whole).cast(t) for t in types}
    columns |= {"codes": whole.dictionary_encode(), "nulls": pa.nulls(N), "list": [[1]] * N}
    columns["halves"] = [f"{i % 7}.5" for i in range(N)]
    pq.write_table(pa.table(columns | {"y": PRICES.y}), "t.parquet")
    fit = "fit t.parquet --target y --trees 20 --model m"
    assert "--drop list" in run(fit, status=1).err
    # Whole numbers that are stored as text are codes; fractions are numbers.
    kinds = json.loads(run(f"{fit} --drop list --json").out)["columns"]
    assert (kinds["large_string"], kinds["halves"]) == ("category", "number")
    X = pq.read_table("t.parquet").drop_columns(["list", "nulls", "halves", "y"])
    X = X.append_column("halves", [np.arange(N) % 7 + 0.5])
    assert_array_equal(parsed(run("predict m t.parquet")).prediction, gf.load("m").predict(X))


def test_times_of_day_and_columns_left_empty_are_predicted(run):
    clock = [f"{i % 24:02}:30:00" for i in range(N)]
    write(PRICES.assign(clock=clock))
    assert json.loads(run(f"{FIT} --model m --json").out)["columns"]["clock"] == "time"
    write(",".join([*FEATURES, "clock"]) + "\n,,,3,,\n")
    gaps = pd.DataFrame(np.nan, [0], [*FEATURES, "clock"]).assign(visits=3)
    assert_array_equal(parsed(run("predict m t.csv")).prediction, gf.load("m").predict(gaps))

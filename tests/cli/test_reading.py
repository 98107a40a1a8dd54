"""Tables as people save them: each is read rightly, or is told to be ambiguous."""

import datetime as dt
import io
import json
import lzma
import shlex
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gapforest as gf
from gapforest._cli import fit, sources
from gapforest._cli.arguments import parse
from gapforest._cli.dataset import read_dataset
from gapforest._cli.numbers import numbers
from gapforest._report.warning_log import holding_warnings

FIT = "fit t.csv --target y --trees 10 --model m"
APRIL = dt.datetime(2015, 4, 24)
LATE = dt.datetime(2015, 4, 24, 21, 5)


def write(content, name="t.csv"):
    Path(name).write_text(content, encoding="utf-8")


def read(content=None, options="", name="t.csv"):
    """The dataset, and all that is said of it."""
    if content is not None:
        write(content, name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        data = read_dataset(parse(shlex.split(f"fit {name} --target y --jobs 1 {options}")))
    return data, " ".join(message for _, message in data.warnings)


def table(cells, name="x", separator="\t"):
    rows = [f"{cell}{separator}{'ab'[i % 2]}\n" for i, cell in enumerate(cells)]
    return f"{name}{separator}y\n{''.join(rows)}"


def predicted(run, content, options=""):
    write(content, "new.csv")
    return pd.read_csv(io.StringIO(run(f"predict m new.csv {options}").out), engine="pyarrow")


COLUMNS = [
    (["1.234,50", "980,00"], [1234.5, 980]),
    (["45,06", "20,992"], [45.06, 20.992]),
    (["1,234", "12,34,567"], [1234, 1234567]),
    (["1.234", "850"], [1.234, 850]),
    (["4'989.22", "1\u202f000"], [4989.22, 1000]),
    (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
    (["(13.0)", "2.5-", "\N{MINUS SIGN}1", "\uff11\uff12"], [-13, -2.5, -1, 12]),
    (["5%", "12,5 %", "0"], [5, 12.5, 0]),
    (["1E5", "01234"], [100_000, 1234]),
    (["1 year", "3 years"], [1, 3]),
    (["1", "?", "#DIV/0!", "Unknown", "-"], [1, None, None, None, None]),
    (["April 24th, 2015", "Fri, 24 Apr 2015", "24-Apr-15", "2015/4/24"], [APRIL] * 4),
    (["24/04/15", "2015-04-24", "24.04.2015"], [APRIL] * 3),
    (["4/24/2015 9:05 PM", "4/24/2015 21:05"], [LATE] * 2),
    (["2015-04-24 23:05 CEST", "2015-04-24T23:05:00 +0200", "2015-04-24T21:05Z"], [LATE] * 3),
    (["2015-04-24 22:05:00 Europe/London", "2015-04-24 21:05"], [LATE] * 2),
    (["Apr-15", "April 2015", "2015-04"], [APRIL.replace(day=1)] * 3),
    (["24/04/55", "31/12/39"], [APRIL.replace(year=1955), dt.datetime(2039, 12, 31)]),
    (["9:30", "12:00:01 am"], [dt.timedelta(hours=9.5), dt.timedelta(seconds=1)]),
    # Neither numbers nor dates.
    *(
        (cells, cells)
        for cells in (
            ["A11", "A12"],
            ["5 kg", "5 lb"],
            ["5k", "300"],
            ["$5", "€5"],
            ["1.2.10", "1.3.11"],
            ["3-day", "5-day"],
            ["10²", "10³"],
            ["1E5", "10E4", "123"],
            ["59:10", "1:02:03"],
            ["31/02/2024", "30/02/2024"],
            ["none", "some", "-"],
            ["AA"] * 9 + ["Aa"],
        )
    ),
    (["plus"] * 4 + ["Plus", "plus."], ["plus"] * 6),
]


@pytest.mark.parametrize(("cells", "values"), COLUMNS)
def test_a_column_is_read_in_the_one_notation_that_fits(cells, values):
    assert read(table(cells))[0].X["x"].to_pylist() == values


@pytest.mark.parametrize(
    ("content", "option", "first"),
    [
        (table(["1.200", "850"]), "--decimal ,", 1200),
        (table(["1,234", "850"], separator=";"), "--decimal ,", 1.234),
        ('x,z,y\n1.234,"1,2",a\n2.345,"3,4",b\n', "--decimal .", 1.234),
        (table(["04/05/2015", "1/2/2015"]), "--date-format %m/%d/%Y", APRIL.replace(day=5)),
        (table(["15-04-24", "15-05-01"]), "--date-format %y/%m/%d", APRIL),
        (table(["x", *range(0, 90, 3)]), "--na x", None),
        (table(["x", *range(0, 90, 3)]), "--read-as x=category", "x"),
        ("x,5,y\nx,7,y\nz,2,n\n", "--skip 0", "x"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(content, option, first):
    with pytest.raises(ValueError, match=option):
        read(content)
    assert read(content, option)[0].X["x"][0].as_py() == first


def test_other_columns_settle_a_decimal_mark_or_an_order():
    data, _ = read("a;b;c;d;y\n1.200;2,5;04/05/2015;24/04/2015;a\n850;1;1/2/2015;1/2/2015;b\n")
    assert (data.X["a"][0].as_py(), data.X["c"][0].as_py()) == (1200, dt.datetime(2015, 5, 4))


@pytest.mark.slow
def test_date_formats_are_obeyed_and_no_zone_is_guessed():
    data, _ = read(table(["24042015", "1042015"]), "--date-format %d%m%Y")
    assert data.X["x"].to_pylist() == [APRIL, APRIL.replace(day=1)]
    summer = table(["2015-04-24 21:05:00 BST"] * 2)
    for options in ("", "--date-format '%Y-%m-%d %H:%M:%S %Z'"):
        with pytest.raises(ValueError, match="'BST' has no one meaning"):
            read(summer, options)
    assert read(summer, "--date-format '%Y-%m-%d %H:%M:%S BST'")[0].X["x"][0].as_py() == LATE
    serials = table(42118 + np.arange(30) * 3)
    assert "--read-as x=time" in read(serials)[1]
    assert read(serials, "--read-as x=time")[0].X["x"][0].as_py() == APRIL
    for name in ("OrderDate", "day"):
        assert read(table([42118, 42120], name))[0].X[name][0].as_py() == APRIL


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e15, 1e15), min_size=1, max_size=5),
    st.sampled_from([".,", ",.", ", ", ".'"]),
)
def test_numbers_survive_any_marks(values, marks):
    text = [f"{number:,}".translate(str.maketrans(".,", marks)) for number in values]
    assert numbers(pa.chunked_array([text]), marks[0])[0].to_pylist() == values


def test_a_mark_that_groups_no_thousands_is_not_dropped():
    text = pa.chunked_array([["12,5", "0,125", "1,2345", "1,23,456"]])
    assert numbers(text, ".")[0].to_pylist() == [None, None, None, 123456]


BODY = "n,10,1.5\ns,30,2.5\nn,20,4.5\ne,70,3.5\n"
PLAIN = f"shop,x,y\n{BODY}"
LAYOUTS = {
    "Skipped 3 lines above": f"y\nTarget,y\n,,\n{PLAIN}",
    "Skipped 1 line above": f"Where,Figures,\n{PLAIN}",
    "line of units": f"shop,x,y\n,m2,$\n{BODY}",
    "totals: 'Total 130 12'": f"{PLAIN}Total,130,12\n",
    "totals: '130 12'": f"{PLAIN},130,12\n",
    "totals: 'Mean": f"{PLAIN}Sum,130,12\nMean,32.5,3\n",
    "Skipped 2 lines": "Sales\n\nshop,x,y\n" + BODY.replace("\n", ",,,\n"),
    "note below": f"{PLAIN}\nGrand total,130,12\n,,\nSource: a survey, 2020\n",
    "header is repeated": PLAIN.replace("e,", "shop,x,y\ne,"),
    "Padded 3 rows": "shop,x,y,z\n" + BODY.replace("\n", ",q\n", 1),
    "'column0', which numbers": '"shop" "x" "y"\n'
    + "".join(f'"{i}" {line.replace(",", " ")}\n' for i, line in enumerate(BODY.split(), 1)),
    "": "sep=:\n" + PLAIN.replace(",", ":"),
}


@pytest.mark.parametrize("said", LAYOUTS)
def test_the_table_is_found_among_other_lines(said):
    data, notes = read(LAYOUTS[said])
    assert (data.X["x"].to_pylist(), data.y.tolist()) == ([10, 30, 20, 70], [1.5, 2.5, 4.5, 3.5])
    assert said in notes


def test_a_row_is_not_taken_for_totals_by_its_name_alone():
    data, notes = read(f"{PLAIN}Total,15,2\n")
    assert len(data.y) == 5
    assert "marks rows as totals" in notes
    assert (
        len(read("grade,year,y\ngood,2019,1\nbad,2021,0\ngood,2020,1\naverage,2020,0\n")[0].y) == 4
    )


def test_names_are_the_files_own():
    data, _ = read("Y,NA,a,a,y\n1,5,2,4,p\n0,2,3,9,q\n")
    assert (data.X.column_names, data.y.tolist()) == (["Y", "NA", "a", "a_1"], ["p", "q"])
    assert read("2000,2005,2010,y\n1,5,2,y\n0,2,3,n\n")[0].X.num_columns == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('x\tz\ty\n"Big\t1\tno\nhub\t2\tno\nTV 24"\t3\tyes\npad\t5\tno\n', "joins 3 rows"),
        ("A1,6,1169,ok\nA2,48,5951,bad\nA4,12,2096,ok\n", "--no-header"),
        ("y,a,y\n1,2,3\n4,5,6\n", "several columns are named 'y'"),
    ],
)
def test_a_text_that_would_lose_rows_or_columns_is_refused(content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_quoted_cells_keep_their_lines_and_quotes():
    assert read('x,z,y\n"a,\nb",1,p\n"c ""d""",2,q\n')[0].X["x"].to_pylist() == ["a,\nb", 'c "d"']
    assert read('x,y\n"c \\"d\\" e",p\nf,q\n')[0].X["x"].to_pylist() == ['c "d" e', "f"]


UP = np.arange(40)


@pytest.mark.parametrize(
    ("name", "cells", "fate"),
    [
        ("ID", UP + 1001, "left out"),
        ("member", UP + 1001, "left out"),
        ("PassengerId", UP * 7, "left out"),
        ("visit_id", UP + 1, "left out"),
        ("id", ["", *(UP[1:] * 1.0)], "left out"),
        ("yearID", UP + 1980, "kept"),
        ("Row No.", UP[::-1], "left out"),
        ("", UP * 7 % 40, "left out"),
        ("Unnamed: 0", UP % 25, "left out"),
        ("x", UP + 1, "told"),
        ("", UP + 1980, "told"),
        ("year", UP + 2001, "kept"),
        ("dose_mg", UP + 1, "kept"),
        ("week_no", UP + 1, "kept"),
        ("index", UP * 3 + 100, "kept"),
        ("shop_id", UP // 4, "kept"),
        ("", np.datetime64("2020-01-01") + UP.astype("m8[D]"), "kept"),
    ],
)
def test_a_row_number_is_left_out_and_a_quantity_that_ascends_is_not(name, cells, fate):
    content = table([f"{cell},{i % 3}" for i, cell in enumerate(cells)], f"{name},z", ",")
    data, notes = read(content)
    name = name or "column0"
    assert data.left_out == ({name: "row number"} if fate == "left out" else {})
    assert (name in data.X.column_names, name in notes) == (fate != "left out", fate != "kept")
    if fate == "left out":
        assert name in read(content, f"--read-as '{name}=number'")[0].X.column_names


@pytest.mark.parametrize("y", [UP // 14 * 5 % 3, np.where(UP < 9, "b", "a"), np.sqrt(50 - UP)])
def test_a_count_of_any_name_cannot_give_a_sorted_target_away(y):
    counts = {"ref": UP + 5000 + UP // 7, "Jahr": UP + 1980, "dose": UP + 1}
    frame = pd.DataFrame(counts | {"y": y})
    assert read(frame.to_csv(index=False))[0].left_out == {"ref": "row number"}
    assert read(frame.assign(y=y[UP * 17 % 40]).to_csv(index=False))[0].left_out == {}


def test_classes_are_kept_as_written_or_said_to_be_missing():
    assert read("x,y\n5,1E5\n2,2E3\n")[0].y.tolist() == ["1E5", "2E3"]
    marks = "x,y\n5,!\n2,?\n7,.\n4,\n"
    assert "? is one of its classes, give --no-usual-na" in read(marks)[1]
    assert read(marks, "--no-usual-na")[0].y.tolist() == ["!", "?", "."]


def test_parquet_text_becomes_numbers_only_if_no_level_is_lost():
    columns = {"version": ["1.1", "1.10"], "x": ["1.5", "2"], "z": [np.nan] * 2}
    pq.write_table(pa.table(columns | {"y": ["1.1", "1.2"]}), "t.parquet")
    data, notes = read(name="t.parquet")
    assert data.X.to_pydict() == {"version": ["1.1", "1.10"], "x": [1.5, 2]}
    assert (data.task, data.y.tolist()) == ("classify", ["1.1", "1.2"])
    assert "--read-as x=category" in notes


def test_json_says_what_was_left_out(run):
    write("id,x,blank,z,y\n1,5,,1,a\n2,3,,1,b\n3,4,,1,a\n")
    left_out = json.loads(run(f"{FIT} --drop z --json").out)["left_out"]
    assert left_out == {"id": "row number", "blank": "no values", "z": "--drop"}


def test_workbooks_are_read_by_sheet(run):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    rows = [[1.234, LATE, dt.timedelta(hours=30), True, "a"], [850, APRIL, None, False, "b"]]
    for row in [["Sales"], [], ["x", "at", "took", "ok", "y"], *rows]:
        book.active.append(row)
    other = book.create_sheet("Other")
    for row in [["x", "y"], ["2,5", 1], ["#DIV/0!", 2]]:
        other.append(row)
    book.save("t.xlsx")
    data, notes = read(options="--decimal ,", name="t.xlsx")
    assert [list(row.values()) for row in data.X.to_pylist()] == [row[:-1] for row in rows]
    assert "--sheet" in notes
    assert read(options="--sheet other", name="t.xlsx")[0].X["x"].to_pylist() == [2.5, None]
    assert "'Other'" in run("fit t.xlsx --target y --sheet Third", status=1).err


def test_parquet_as_other_systems_write_it():
    last = dt.datetime(9999, 12, 31)
    for number, key in ((10, "year=2024"), (2, "year=2024"), (1, "year=2023")):
        Path("parts", key).mkdir(parents=True, exist_ok=True)
        part = pa.table({"until": [last], "name": [b"caf\xc3\xa9"], "n": ["1,5"], "y": [number]})
        pq.write_table(part, f"parts/{key}/{number}.parquet", use_deprecated_int96_timestamps=True)
    write("", "parts/_SUCCESS")
    data, _ = read(name="parts")
    assert data.y.tolist() == [1, 2, 10]
    assert data.X.to_pylist()[0] == {"until": last, "name": "café", "n": 1.5, "year": 2023}

    pq.write_table(pa.table([[1, 2]] * 3, names=["a", "a", "y"]), "t.parquet.gzip")
    with pytest.raises(ValueError, match="several columns are named 'a'"):
        read(name="t.parquet.gzip")


def test_xz_is_read_and_a_cut_archive_is_named(run):
    packed = lzma.compress(PLAIN.encode())
    Path("t.csv.xz").write_bytes(packed)
    assert len(read(name="t.csv.xz")[0].y) == 4
    Path("t.csv.xz").write_bytes(packed[:-20])
    assert "t.csv.xz: Compressed file ended" in run("fit t.csv.xz --target y", status=1).err


r = np.random.default_rng(0)
N = 40
FRAME = pd.DataFrame(
    {
        "day": pd.to_datetime(
            ["2023-03-04", *np.datetime64("2022-01-01") + r.integers(0, 700, 39).astype("m8[D]")]
        ),
        "amount": np.where(np.arange(N) % 9 == 4, np.nan, r.normal(0, 3000, N).round(2)),
        "visits": np.append(1234, r.integers(0, 3000, N - 1)),
        "city": r.choice(["Lyon", "São Paulo"], N),
        "y": r.normal(size=N).round(2),
    }
)


@pytest.mark.slow
@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    marks=st.sampled_from([".", ".,", ",", ",.", ",\xa0", ".'"]),
    money=st.sampled_from(["{}", "${}", "{} €", "{}%", "{} kg"]),
    minus=st.sampled_from(["-{}", "({})", "{}-", "\N{MINUS SIGN}{}"]),
    date=st.sampled_from(["%F", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]),
    missing=st.sampled_from(["", "NA", "?", "-", "#DIV/0!"]),
    separator=st.sampled_from(";\t|"),
    title=st.sampled_from(["", "Sales by y\n\n"]),
)
def test_every_notation_gives_one_model_which_then_needs_no_option(
    run, marks, money, minus, date, missing, separator, title
):
    def spelt(number, form="{}"):
        digits = f"{abs(number):,}".translate({ord("."): marks[0], ord(","): marks[1:]})
        return (minus if number < 0 else "{}").format(form.format(digits))

    text = FRAME.assign(
        day=FRAME.day.dt.strftime(date.replace("%F", "%Y-%m-%d")),
        amount=FRAME.amount.map(lambda amount: spelt(amount, money), na_action="ignore"),
        visits=FRAME.visits.map(spelt),
        y=FRAME.y.map(spelt),
    )
    write(title + text.to_csv(index=False, sep=separator, na_rep=missing, lineterminator="\n"))
    run(FIT)
    X = FRAME.drop(columns="y")
    expected = gf.RandomForestRegressor(10, random_state=0, n_jobs=1).fit(X, FRAME.y)
    assert_array_equal(gf.load("m").apply(X), expected.apply(X))
    # Alone, this row's date and its 1.234 or 1,234 are ambiguous.
    row = text[:1].assign(amount=missing).to_csv(index=False, sep=separator, lineterminator="\n")
    assert_array_equal(
        predicted(run, row).prediction, expected.predict(X[:1].assign(amount=np.nan))
    )


@pytest.mark.slow
def test_a_model_remembers_its_options_and_yields_to_a_file_that_shows_otherwise(run):
    write("x\tz\tc\ty\n" + "-999\t1,5\tNA\ta\n850\t1,5\tDE\tb\n1.200\t1,5\tDE\tc\n" * 9)
    run(f"{FIT} --na=-999 --no-usual-na --thousands .")
    model = gf.load("m")
    X = pd.DataFrame({"x": [np.nan, 1200, 1.2], "z": 1.5, "c": ["NA", "DE", "DE"]})
    shares = model.predict_proba(X)[:, 2]
    assert shares[1] > shares[2]
    new = predicted(run, "x\tz\tc\n-999\t1,5\tNA\n1.200\t1,5\tDE\n")
    assert_array_equal(new.probability_c, shares[:2])
    assert_array_equal(predicted(run, "x,z,c\n1.200,1.5,DE\n").probability_c, shares[2:])


def test_predict_refuses_another_unit(run):
    write(table(["5%", "70%"] * 5))
    run(FIT)
    # In a single column, a blank line is a row.
    assert predicted(run, "x\n5\n\n70\n").prediction[::2].tolist() == ["a", "b"]
    for cell in ("0.7", "70 kg"):
        write(f"x\n{cell}\n")
        assert "knows its numbers in '%'" in run("predict m t.csv", status=1).err
    pq.write_table(pa.table({"x": [0.7]}), "t.parquet")
    assert "knows its numbers in '%'" in run("predict m t.parquet", status=1).err


def test_predict_sets_aside_no_unit_but_money_that_the_fit_lacked(run):
    write(table([5, 70] * 5))
    run(FIT)
    assert predicted(run, "x\n$70\n").prediction.tolist() == ["b"]
    write("x\n5k\n")
    assert "knows its numbers without a unit" in run("predict m t.csv", status=1).err


@pytest.mark.slow
def test_no_later_batch_changes_a_notation_and_a_footer_ends_the_last(run, monkeypatch):
    write(table(["24/04/2015", "01/02/2015"] * 5))
    run(FIT)
    monkeypatch.setattr(sources, "_CELLS_A_BATCH", 1)
    many = table(["24/04/2015"] * 4096)
    assert len(predicted(run, f"{many}Source: us\n")) == 4096
    write(many + "04/24/2015\ta\n" * 2048)
    assert "must hold times, but '04/24/2015'" in run("predict m t.csv", status=1).err


def test_levels_match_in_any_case_unless_the_model_knows_both(run):
    rows = ["Lyon,true,yes,a", "Porto,false,no,b", "Bath,true,no,c", "BATH,false,yes,d"]
    write("\n".join(["city,ok,paid,y", *rows * 8]))
    assert "both 'BATH' and 'Bath'" in run(FIT).err
    new = predicted(run, "city,ok,paid\nLYON,Yes,TRUE\nporto,No,n\nbath,yes,no\n")
    X = pd.DataFrame(
        {"city": ["Lyon", "Porto", None], "ok": [1, 0, 1], "paid": ["yes", "no", "no"]}
    )
    assert_array_equal(new.probability_a, gf.load("m").predict_proba(X)[:, 0])


def test_a_terminal_gets_no_control_codes(run, monkeypatch):
    write("x,y\n" + "1,\x1b[31mred\n5,ok\n" * 5)
    run(FIT)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("predict m t.csv").out.splitlines()[1].startswith("\\x1b[31mred,")


def test_the_model_is_saved_although_nobody_reads_the_output(monkeypatch):
    def refuse(_):
        raise BrokenPipeError

    write(PLAIN)
    monkeypatch.setattr(sys.stdout, "write", refuse)
    with pytest.raises(BrokenPipeError), holding_warnings(str) as log:
        fit.run(parse(shlex.split(f"{FIT} --jobs 1")), log)
    assert gf.load("m").n_estimators_ == 10


def test_the_output_cannot_replace_standard_input(run, monkeypatch):
    write(PLAIN)
    run(FIT)
    with open("t.csv", encoding="utf-8") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "already uses that file" in run("predict m - --output t.csv", status=1).err
    assert Path("t.csv").read_text(encoding="utf-8") == PLAIN

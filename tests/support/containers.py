"""One table, written in every container and type that users hold tables in."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

EPOCH = datetime(1970, 1, 1)
WORDS = ["Ayr", "bath", "Cork ", "Århus", "", "None"]


def random_columns(seed, n_rows, gap_share):
    """Lists of Python's own values, with None for gaps but in the first row."""
    generator = np.random.default_rng(seed)

    def column(low, high, make):
        cells = map(make, generator.integers(low, high, n_rows).tolist())
        gaps = (generator.random(n_rows) < gap_share) & (np.arange(n_rows) > 0)
        return [None if gap else cell for cell, gap in zip(cells, gaps, strict=True)]

    return {
        "real": column(-999, 999, lambda k: k / 8),
        "count": column(-99, 99, int),
        "flag": column(0, 2, bool),
        "price": column(0, 10**6, lambda k: Decimal(k).scaleb(-2)),
        "day": column(-9000, 20_000, lambda k: EPOCH.date() + timedelta(k)),
        "stamp": column(-(10**12), 2 * 10**12, lambda k: EPOCH + timedelta(milliseconds=k)),
        "wait": column(-(10**7), 10**7, lambda k: timedelta(milliseconds=k)),
        "town": column(0, len(WORDS), WORDS.__getitem__),
        "code": column(3, 9, int),
    }


def as_numbers(columns):
    """What the trees should see."""

    def number(cell, cells, name):
        if cell is None:
            return np.nan
        if name in ("town", "code"):
            return sorted(set(cells) - {None}).index(cell)
        if isinstance(cell, date):
            cell = cell - (EPOCH if isinstance(cell, datetime) else EPOCH.date())
        if isinstance(cell, timedelta):
            whole, rest = divmod(cell, timedelta(seconds=1))
            return whole + rest.total_seconds()
        return float(cell)

    return np.array([[number(c, cells, name) for c in cells] for name, cells in columns.items()]).T


def in_zone(cells):
    zone = ZoneInfo("America/New_York")
    return [cell and cell.replace(tzinfo=UTC).astimezone(zone) for cell in cells]


def pandas_numpy(columns):
    types = {
        **dict.fromkeys(["real", "count", "flag", "price"], "float64"),
        "day": "datetime64[s]",
        "stamp": "datetime64[ns]",
        "wait": "timedelta64[ns]",
        "town": "str",
        "code": "category",
    }
    return pd.DataFrame({name: pd.Series(columns[name], dtype=types[name]) for name in types})


def pandas_nullable(columns):
    types = {"real": "Float32", "count": "Int8", "flag": "boolean", "wait": "timedelta64[ms]"}
    return pandas_numpy(columns).assign(
        **{name: pd.Series(columns[name], dtype=dtype) for name, dtype in types.items()},
        day=pd.Series(columns["day"], dtype="period[D]"),
        stamp=pd.Series(in_zone(columns["stamp"]), dtype="datetime64[ms, America/New_York]"),
        town=pd.Series(columns["town"], dtype="string[python]"),
        code=pd.Categorical(columns["code"], pd.Index(range(9, 0, -1), dtype="int8"), ordered=True),
    )


def pandas_objects(columns, gap=None):
    columns = {**columns, "stamp": in_zone(columns["stamp"])}
    cells = {name: [gap if c is None else c for c in each] for name, each in columns.items()}
    return pd.DataFrame(cells, dtype=object).assign(code=pd.Categorical(columns["code"]))


def arrow(columns):
    code = pa.array(columns["code"], pa.uint8()).dictionary_encode()
    price = pa.array(columns["price"], pa.decimal128(12, 2))
    return pa.table({**columns, "code": code, "price": price})


def arrow_in_chunks(columns):
    types = {
        "real": pa.float32(),
        "day": pa.date64(),
        "stamp": pa.timestamp("ns", "Asia/Tokyo"),
        "wait": pa.duration("ms"),
        "town": pa.dictionary(pa.int8(), pa.large_string()),
    }
    half = len(columns["real"]) // 2
    parts = []
    for rows in (slice(half), slice(half, None)):
        part = arrow(columns)[rows]
        for name, kind in types.items():
            # pyarrow 20 makes a dictionary of large strings only by a cast.
            plain = pa.dictionary(pa.int8(), pa.string()) if name == "town" else kind
            cells = pa.array(columns[name][rows], plain).cast(kind)
            part = part.set_column(part.column_names.index(name), name, cells)
        parts.append(part)
    return pa.concat_tables(parts)


def polars(columns):
    """Its categories can only be text."""
    code = pl.col("code").cast(pl.String).cast(pl.Categorical)
    return pl.DataFrame(columns).with_columns(code)


def polars_narrow(columns):
    return polars(columns).with_columns(
        pl.col("real").cast(pl.Float32).fill_null(np.nan),
        pl.col("count").cast(pl.Int8),
        pl.col("stamp")
        .dt.cast_time_unit("ms")
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Asia/Tokyo"),
        pl.col("wait").dt.cast_time_unit("ns"),
        pl.col("town").cast(pl.Enum(["unused", *WORDS])),
    )


FRAMES = {
    "pandas": pandas_numpy,
    "pandas nullable": pandas_nullable,
    "pandas objects": pandas_objects,
    "pandas objects with NA": lambda columns: pandas_objects(columns, pd.NA),
    "pandas objects with NaT": lambda columns: pandas_objects(columns, pd.NaT),
    "pandas arrow": lambda columns: arrow(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas arrow chunks": lambda c: arrow_in_chunks(c).to_pandas(types_mapper=pd.ArrowDtype),
    "pyarrow": arrow,
    "pyarrow chunks": arrow_in_chunks,
    "polars": polars,
    "polars narrow": polars_narrow,
}

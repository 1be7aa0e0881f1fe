"""Columns of every dtype. Each holds a high cell, a gap, a low one and a middle one."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def cells(low, middle, high):
    return [high, None, low, middle]


def pandas_and_arrow(values, *types):
    for kind in types:
        array = pa.array(values, kind)
        yield pa.table({"a": pa.chunked_array([array[:1], array[1:]])})
        yield pa.record_batch([array], names=["a"])
        yield pd.DataFrame({"a": pd.arrays.ArrowExtensionArray(array)})


def forms(values, pandas=(), polars=(), arrow=()):
    """The same column as objects, and in each of these dtypes."""
    objects = pd.Series(values, dtype=object)
    return [
        objects.to_numpy()[:, np.newaxis],
        objects.to_frame("a"),
        *(pd.DataFrame({"a": pd.array(values, dtype=kind)}) for kind in pandas),
        *(pl.Series("a", values, dtype=kind).to_frame() for kind in polars),
        *pandas_and_arrow(values, *arrow),
    ]


def from_numpy(values, dtype):
    return [np.array(values, dtype=dtype)[:, np.newaxis]]


INT128 = [pl.Int128] if hasattr(pl, "Int128") else []
DAYS = cells(dt.date(1960, 1, 1), dt.date(2020, 2, 1), dt.date(2020, 10, 1))
MOMENTS = [day and dt.datetime.combine(day, dt.time()) for day in DAYS]
TICKS = cells(0, 1_700_000_000 * 10**9, 1_700_000_000 * 10**9 + 1)
SPANS = cells(*(dt.timedelta(seconds=s) for s in (-5, 9, 10)))
SIZES = ["small", "unused", "medium", "large"]
SIZE_CELLS = cells("small", "medium", "large")

ORDERED = {
    "integers": forms(
        cells(-3, 9, 10), ["Int8", "Float32"], [pl.Int8, *INT128], [pa.int16()]
    ),
    "floats": forms(
        cells(-0.5, 0.0, 10.25),
        ["float64", "Float64", "Sparse[float64]"],
        [pl.Float32, pl.Float64],
        [pa.float32(), pa.float64()],
    ),
    "ids": forms(
        cells(2**62, 2**62 + 1, 2**62 + 3),
        ["Int64", "UInt64"],
        [pl.Int64, pl.UInt64, *INT128],
        [pa.int64(), pa.uint64()],
    ),
    "ids across int64": forms(
        cells(-(2**63), 2**63 - 2, 2**63 - 1), ["Int64"], [pl.Int64], [pa.int64()]
    ),
    "ids past int64": forms(
        cells(1, 2**64 - 2, 2**64 - 1), ["UInt64"], [pl.UInt64], [pa.uint64()]
    ),
    "ids past uint64": forms(cells(9, 2**100, 2**100 + 1), polars=INT128),
    "past float64": forms(cells(Fraction(1, 3), 10**400, 10**400 + 1)),
    "decimals": forms(
        cells(*map(Decimal, ["-1.5", "9.5", "10.0"])),
        polars=[pl.Decimal(9, 1)],
        arrow=[pa.decimal128(9, 1)],
    ),
    "long decimals": forms(
        cells(*(Decimal(f"1.{'0' * 20}{k}") for k in (1, 2, 3))),
        polars=[pl.Decimal(30, 21)],
        arrow=[pa.decimal256(40, 21)],
    ),
    "dates": [
        *forms(DAYS, ["period[D]", "period[M]"], [pl.Date], [pa.date32(), pa.date64()]),
        *forms(
            MOMENTS,
            ["datetime64[ns]", "datetime64[ns, UTC]"],
            [pl.Datetime("ms"), pl.Datetime("us", "UTC")],
            [pa.timestamp("s"), pa.timestamp("us", "UTC")],
        ),
        *forms([day and pd.Period(day, "D") for day in DAYS]),
        *forms([day and np.datetime64(day) for day in DAYS]),
        *from_numpy(DAYS, "M8[D]"),
        pa.table(pd.DataFrame({"a": pd.array(DAYS, dtype="period[D]")})),
    ],
    "nanoseconds": [
        *forms([None if t is None else pd.Timestamp(t) for t in TICKS], ["M8[ns]"]),
        pl.Series(TICKS).cast(pl.Datetime("ns")).to_frame(),
        *pandas_and_arrow(TICKS, pa.timestamp("ns"), pa.duration("ns")),
    ],
    "times": forms(
        cells(dt.time(1), dt.time(9), dt.time(10)),
        polars=[pl.Time],
        arrow=[pa.time32("s"), pa.time64("ns")],
    ),
    "durations": [
        *forms(SPANS, ["m8[ns]"], [pl.Duration], [pa.duration("s")]),
        *forms([span and np.timedelta64(span) for span in SPANS]),
        *from_numpy(SPANS, "m8[s]"),
    ],
    "intervals": forms(
        cells(*(pd.Interval(k, k + 1.0) for k in (-1.0, 9.0, 10.0))), ["interval"]
    ),
    "ordered categories": [
        pd.DataFrame({"a": pd.Categorical(SIZE_CELLS, SIZES, ordered=True)}),
        pl.Series(SIZE_CELLS, dtype=pl.Enum(SIZES)).to_frame(),
        *pandas_and_arrow(pd.Categorical(SIZE_CELLS, SIZES, ordered=True), None),
    ],
}
UNORDERED = {
    "text": [
        *forms(
            cells("a", "b", "c"),
            ["string", "string[pyarrow]", pd.CategoricalDtype(list("cxab"))],
            [pl.String, pl.Categorical],
            [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
        ),
        pa.table({"a": pa.array(cells("a", "b", "c"), pa.string_view())}),
        pa.table(
            {
                "a": pa.chunked_array(
                    [
                        pa.array(part).dictionary_encode()
                        for part in (["c", None], ["a", "b"])
                    ]
                )
            }
        ),
    ],
    "numbers as text": forms(cells("-2.5", "9", "10"), ["category"], [pl.String]),
    "numbers as categories": [
        pd.DataFrame({"a": pd.Categorical(cells(2, 9, 10), [10, 2, 9])}),
        *pandas_and_arrow(cells(2, 9, 10), pa.dictionary(pa.int8(), pa.int64())),
    ],
    "numbers and text": forms(cells(9, 10, "a")),
    "bytes": forms(cells(b"a", b"b", b"c"), polars=[pl.Binary], arrow=[pa.binary()]),
    "lists": [
        *forms(
            cells([1, 2], [1, 3], [2, 0]),
            polars=[pl.List(pl.Int64), pl.Array(pl.Int64, 2), pl.Object],
            arrow=[pa.list_(pa.int64()), pa.list_(pa.int64(), 2)],
        ),
        *forms(cells(*np.array([[1, 2], [1, 3], [2, 0]]))),
        *forms(cells(([1],), ([2],), ([3],))),
    ],
    "records": [
        *forms(
            cells(*({"k": [k]} for k in (2, 9, 10))),
            polars=[pl.Struct({"k": pl.List(pl.Int64)})],
            arrow=[pa.struct({"k": pa.list_(pa.int64())})],
        ),
        *pandas_and_arrow(
            cells(*([("k", k)] for k in (2, 9, 10))), pa.map_(pa.string(), pa.int64())
        ),
    ],
    "sets": forms(cells({1}, {2}, {3})),
    "complex": [*forms(cells(1j, 2j, 3j)), *from_numpy(cells(1j, 2j, 3j), complex)],
}
EMPTY = forms([None] * 4, ["float64", "category"], [pl.Null, pl.Date], [pa.null()])

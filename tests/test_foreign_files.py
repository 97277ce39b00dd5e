"""Folders as pandas, PyArrow and DuckDB write them."""

import datetime

import duckdb
import pandas
import pyarrow
import pyarrow.parquet
from product import unskew


def rows(path, columns="*"):
    sql = f"SELECT {columns} FROM t ORDER BY 1"
    flags = ["--format=csv", "--conf=spark.sql.session.timeZone=UTC"]
    return unskew("sql", f"--table=t={path}", *flags, sql).stdout.splitlines()


def test_pandas(tmp_path):
    frame = pandas.DataFrame({"Order Id": [1, 2, 3], "price": [1.5, None, 2], "shop": ["x y", "a/b", None]})
    frame.to_parquet(tmp_path / "folder", partition_cols=["shop"])
    frame.to_csv(tmp_path / "indexed.csv")
    for path in tmp_path.iterdir():
        assert rows(path, "`Order Id`, price, shop") == ["Order Id,price,shop", "1,1.5,x y", "2,,a/b", "3,2.0,"]


def test_duckdb(tmp_path):
    source = "SELECT i, CASE WHEN i > 0 THEN 'é=' || i END AS p FROM range(2) r(i)"
    duckdb.sql(f"COPY ({source}) TO '{tmp_path}/t' (FORMAT parquet, PARTITION_BY p)")
    assert rows(tmp_path / "t") == ["i,p", "0,", "1,é=1"]


def test_columns_that_were_added_or_widened(tmp_path):
    first = {"n": pyarrow.array([1], "int32"), "s": pyarrow.array(["x"]).dictionary_encode()}
    for name, columns in [("1", first), ("2", {"s": ["y"], "n": [2**40], "added": [True]})]:
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / f"{name}.parquet")
    assert rows(tmp_path) == ["n,s,added", "1,x,", f"{2**40},y,true"]


def test_int96_timestamps_beyond_the_years_of_nanoseconds(tmp_path):
    table = pyarrow.table({"t": [datetime.datetime(1600, 1, 1), datetime.datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert rows(tmp_path, "year(t) AS year") == ["year", "1600", "9999"]

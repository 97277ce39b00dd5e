"""Columns as pandas Series, and rows as DataFrames. PySpark's own converters handle times and nested values."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import _create_converter_from_pandas, _create_converter_to_pandas

from .call import Column, Options, check_names, check_width, expect, whole

PLAIN = (types.NumericType, types.BooleanType, types.StringType, types.BinaryType, types.DateType, types.NullType)
TIMES = (types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType)


def reader(column: Column, options: Options) -> Callable[[pa.Array], Any]:
    if isinstance(column.type, types.StructType):
        read = table_reader(column.members(), options)
        return lambda array: read(array.flatten())
    return series_reader(column, options)


def series_reader(column: Column, options: Options) -> Callable[[pa.Array], pd.Series]:
    """A struct becomes a dict."""
    convert = None if isinstance(column.type, PLAIN) else to_pandas_converter(column.type, options)

    def read(array: pa.Array) -> pd.Series:
        if convert is None:
            series = array.to_pandas()
        else:
            series = convert(array.to_pandas(coerce_temporal_nanoseconds=True, integer_object_nulls=True))
        series.name = column.name
        return series

    return read


def to_pandas_converter(kind: types.DataType, options: Options) -> Callable[[pd.Series], pd.Series]:
    keywords: dict[str, Any] = {"timezone": options.zone, "struct_in_pandas": "dict"}
    if "integer_object_nulls" in inspect.signature(_create_converter_to_pandas).parameters:
        keywords["integer_object_nulls"] = True
    return _create_converter_to_pandas(kind, True, **keywords)


def table_reader(columns: list[Column], options: Options) -> Callable[[list[pa.Array]], pd.DataFrame]:
    readers = [series_reader(column, options) for column in columns]
    names = pd.Index([column.name for column in columns])

    def read(arrays: list[pa.Array]) -> pd.DataFrame:
        frame = pd.DataFrame({at: read(array) for at, (read, array) in enumerate(zip(readers, arrays))})
        frame.columns = names.copy()
        return frame

    return read


def batch_reader(columns: list[Column], options: Options) -> Callable[[list[pa.Array]], pd.DataFrame]:
    return table_reader(columns, options)


def first_value(series: pd.Series) -> Any:
    return series.iloc[0]


def part(series: pd.Series, start: int, end: int) -> pd.Series:
    return series.iloc[start:end]


def writer(column: Column, options: Options) -> Callable[[Any], pa.Array]:
    if isinstance(column.type, types.StructType):
        return frame_writer(column, options)
    return series_writer(column, options)


def series_writer(column: Column, options: Options) -> Callable[[Any], pa.Array]:
    convert = _create_converter_from_pandas(column.type, timezone=options.zone, error_on_duplicated_field_names=False)

    def write(series: Any) -> pa.Array:
        expect(series, pd.Series, "a pandas.Series")
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        series = convert(series)
        try:
            return whole(pa.array(series, column.layout, safe=options.casts_safely))
        except pa.ArrowInvalid:
            return whole(pa.array(series).cast(column.layout, safe=options.casts_safely))

    return write


def values_writer(column: Column, options: Options) -> Callable[[list[Any]], pa.Array]:
    """For one value of each group. As objects, a None among them does not turn large integers into floats."""
    write = series_writer(column, options)
    return lambda values: write(pd.Series(values, dtype=None if isinstance(column.type, TIMES) else object))


def frame_writer(column: Column, options: Options, allows_more: bool = True) -> Callable[[Any], pa.Array]:
    members = column.members()
    names = [member.name for member in members]
    writers = [series_writer(member, options) for member in members]

    def write(frame: Any) -> pa.Array:
        expect(frame, pd.DataFrame, "a pandas.DataFrame")
        labels = list(frame.columns)
        if not labels and len(frame) == 0 or not members:
            return pa.array([{}] * len(frame), column.layout)
        checked = labels[: len(names)] if allows_more else labels
        if options.assigns_by_name and any(isinstance(label, str) for label in labels):
            check_names(checked, names)
            places = range(len(names)) if checked == names else [labels.index(name) for name in names]
        else:
            check_width(len(checked), len(names))
            places = range(len(names))
        series = [values for _, values in frame.items()]
        return pa.StructArray.from_arrays([write(series[at]) for write, at in zip(writers, places)], names)

    return write


def batch_writer(column: Column, options: Options) -> Callable[[Any], pa.Array]:
    return frame_writer(column, options)


def table_writer(column: Column, options: Options) -> Callable[[Any], pa.Array]:
    return frame_writer(column, options, allows_more=False)

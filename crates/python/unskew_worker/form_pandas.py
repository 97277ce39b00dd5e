"""Columns as pandas Series, and rows as DataFrames. PySpark's own converters handle times and nested values."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import _create_converter_from_pandas, _create_converter_to_pandas

from . import form_arrow
from .call import Column, Options, RowsReader, check_names, check_width, expect, whole
from .form_objects import conversion

PLAIN = (types.NumericType, types.BooleanType, types.StringType, types.BinaryType, types.DateType, types.NullType)
# Releases before 4.2 do not have it.
TO_PANDAS = getattr(conversion, "ArrowArrayToPandasConversion", None)


def reader(column: Column, options: Options) -> Callable[[pa.Array], Any]:
    """A struct becomes a DataFrame."""
    if not isinstance(column.type, types.StructType):
        return series_reader(column, options)
    if TO_PANDAS is not None and column.members():
        return to_pandas_converter(column, options, df_for_struct=True)
    read = table_reader(column.members(), options)
    return lambda array: read(array.flatten(), len(array))


def series_reader(column: Column, options: Options) -> Callable[[pa.Array], pd.Series]:
    """A struct becomes a dict."""
    convert = None if isinstance(column.type, PLAIN) else to_pandas_converter(column, options)

    def read(array: pa.Array) -> pd.Series:
        series = array.to_pandas() if convert is None else convert(array)
        series.name = column.name
        return series

    return read


def to_pandas_converter(column: Column, options: Options, df_for_struct: bool = False) -> Callable[[pa.Array], Any]:
    if TO_PANDAS is None:
        convert = _create_converter_to_pandas(column.type, True, timezone=options.zone, struct_in_pandas="dict")
        return lambda array: convert(array.to_pandas(coerce_temporal_nanoseconds=True))
    in_zone, convert_array = form_arrow.reader(column, options), TO_PANDAS.convert
    return lambda array: convert_array(
        in_zone(array), column.type, timezone=options.zone, struct_in_pandas="dict", df_for_struct=df_for_struct
    )


def table_reader(columns: list[Column], options: Options) -> RowsReader:
    readers = [series_reader(column, options) for column in columns]
    names = pd.Index([column.name for column in columns])

    def read(arrays: list[pa.Array], rows: int) -> pd.DataFrame:
        if not arrays:
            return pd.DataFrame(index=range(rows))
        frame = pd.DataFrame({at: read(array) for at, (read, array) in enumerate(zip(readers, arrays))})
        frame.columns = names.copy()
        return frame

    return read


part_reader = table_reader


def batch_reader(columns: list[Column], options: Options) -> RowsReader:
    """As in Spark, `mapInPandas` gets its rows as one struct, whose members convert in a way of their own."""
    if not columns:
        return table_reader(columns, options)
    kind = types.StructType([types.StructField(column.name, column.type) for column in columns])
    layout = pa.struct([(column.name, column.layout) for column in columns])
    read = reader(Column("rows", kind, layout), options)
    return lambda arrays, _: read(pa.StructArray.from_arrays(arrays, fields=list(layout)))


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
    """For one value of each group. In one Series, a None among them would turn large integers into floats."""
    write = series_writer(column, options)

    def write_all(values: list[Any]) -> pa.Array:
        if len(set(map(type, values))) == 1 and isinstance(column.type, PLAIN):
            return write(pd.Series(values))
        return pa.concat_arrays([write(pd.Series([value])) for value in values])

    return write_all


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

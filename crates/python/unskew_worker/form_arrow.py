"""Columns as Arrow arrays, and rows as batches or tables."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from .call import Column, Options, RowsReader, check_names, check_width, expect, whole


def reader(column: Column, options: Options) -> Callable[[pa.Array], pa.Array]:
    layout = in_zone(column.layout, options.zone)
    return whole if layout == column.layout else lambda array: whole(array).cast(layout)


series_reader = reader


def in_zone(layout: pa.DataType, zone: str) -> pa.DataType:
    if pa.types.is_timestamp(layout) and layout.tz is not None:
        return pa.timestamp(layout.unit, zone)
    if pa.types.is_map(layout):
        return pa.map_(in_zone(layout.key_type, zone), in_zone(layout.item_type, zone))
    if pa.types.is_list(layout):
        return pa.list_(layout.value_field.with_type(in_zone(layout.value_type, zone)))
    if pa.types.is_struct(layout):
        return pa.struct([field.with_type(in_zone(field.type, zone)) for field in layout])
    return layout


def batch_reader(columns: list[Column], options: Options) -> RowsReader:
    readers = [reader(column, options) for column in columns]
    names = [column.name for column in columns]

    def read(arrays: list[pa.Array], rows: int) -> pa.RecordBatch:
        if not arrays:
            return pa.RecordBatch.from_struct_array(pa.array([{}] * rows, pa.struct([])))
        return pa.RecordBatch.from_arrays([read(array) for read, array in zip(readers, arrays)], names)

    return read


part_reader = batch_reader


def table_reader(columns: list[Column], options: Options) -> RowsReader:
    read = batch_reader(columns, options)
    return lambda arrays, rows: pa.Table.from_batches([read(arrays, rows)])


def first_value(array: pa.Array) -> Any:
    return array[0]


def part(array: pa.Array, start: int, end: int) -> pa.Array:
    return array.slice(start, end - start)


def writer(column: Column, _: Options) -> Callable[[Any], pa.Array]:
    def write(values: Any) -> pa.Array:
        array = whole(values if isinstance(values, (pa.Array, pa.ChunkedArray)) else pa.array(values))
        return array if array.type == column.layout else array.cast(column.layout)

    return write


def values_writer(column: Column, options: Options) -> Callable[[list[Any]], pa.Array]:
    """For one value of each group. Each has a type of its own until it is cast."""
    write = writer(column, options)
    return lambda values: pa.concat_arrays([write([value]) for value in values])


def batch_writer(column: Column, _: Options) -> Callable[[Any], pa.Array]:
    """`mapInArrow` pairs columns by position."""

    def write(batch: Any) -> pa.Array:
        expect(batch, pa.RecordBatch, "pyarrow.RecordBatch")
        return rows_of(batch, column, by_name=False)

    return write


def table_writer(column: Column, options: Options) -> Callable[[Any], pa.Array]:
    def write(table: Any) -> pa.Array:
        if not isinstance(table, pa.RecordBatch):
            expect(table, pa.Table, "a pyarrow.Table")
        return rows_of(table, column, options.assigns_by_name)

    return write


def rows_of(table: Any, column: Column, by_name: bool) -> pa.Array:
    members = column.members()
    names = [member.name for member in members]
    if table.num_columns == 0 and table.num_rows == 0 or not members:
        return pa.array([{}] * table.num_rows, column.layout)
    if by_name and table.schema.names != names:
        check_names(table.schema.names, names)
        table = table.select(names)
    check_width(table.num_columns, len(members))
    for member, given in zip(members, table.schema.types):
        if not is_alike(given, member.layout):
            raise TypeError(
                f"[RESULT_COLUMN_TYPES_MISMATCH] the column `{member.name}` is {given}, and must be {member.layout}"
            )
    return pa.StructArray.from_arrays([whole(array) for array in table.columns], names)


def is_alike(given: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether they differ at most in nullability, in a zone, or in the width of offsets."""
    if pa.types.is_timestamp(given) and pa.types.is_timestamp(wanted):
        return bool(given.unit == wanted.unit and (given.tz is None) == (wanted.tz is None))
    if pa.types.is_map(given) and pa.types.is_map(wanted):
        return is_alike(given.key_type, wanted.key_type) and is_alike(given.item_type, wanted.item_type)
    if pa.types.is_list(given) and pa.types.is_list(wanted):
        return is_alike(given.value_type, wanted.value_type)
    if pa.types.is_struct(given) and pa.types.is_struct(wanted):
        has_same_names = [field.name for field in given] == [field.name for field in wanted]
        return has_same_names and all(is_alike(ours.type, theirs.type) for ours, theirs in zip(given, wanted))
    return bool({pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(given, given) == wanted)

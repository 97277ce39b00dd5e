"""Functions of whole groups. The server sends the rows sorted, and says where each group starts."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .call import Call, Function, Input, batch_of
from .rows import iterator, one_or_tuple

GROUPS_IN_BATCH = 1024


def groups(inputs: Iterator[Input]) -> Iterator[Iterator[pa.RecordBatch]]:
    def numbered() -> Iterator[tuple[int, pa.RecordBatch]]:
        group = 0
        for batch, starts in inputs:
            for index, (start, end) in enumerate(zip([0, *starts], [*starts, batch.num_rows])):
                group += index > 0
                if end > start:
                    yield group, batch.slice(start, end - start)

    for _, parts in itertools.groupby(numbered(), key=lambda part: part[0]):
        yield (batch for _, batch in parts)


def joined(group: Iterable[pa.RecordBatch]) -> Any:
    batches = list(group)
    return batches[0] if len(batches) == 1 else pa.Table.from_batches(batches)


def series_readers(function: Function) -> list[Any]:
    return [function.form.series_reader(column, function.options) for column in function.inputs]


def key_of(function: Function, readers: list[Any], rows: Any) -> tuple[Any, ...]:
    return tuple(function.form.first_value(read(array.slice(0, 1))) for read, array in zip(readers, rows.columns))


def map_groups(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    """The columns are the keys, and then the group's own."""
    [function], [result], keys = call.functions, call.results, call.mode["keys"]
    is_iterator = function.shape == "group_map_iterator"
    reader = function.form.part_reader if is_iterator else function.form.table_reader
    read = reader(function.inputs[keys:], call.options)
    write = function.form.table_writer(result, call.options)
    key_readers = series_readers(function)[:keys]
    takes_key = function.parameter_count() > 1
    for group in groups(inputs):
        first = next(group)
        key = [key_of(function, key_readers, first)] if takes_key else []
        batches = itertools.chain([first], group)
        if is_iterator:
            results = iterator(function.code(*key, (read(batch.columns[keys:], len(batch)) for batch in batches)))
        else:
            rows = joined(batches)
            results = iter([function.code(*key, read(rows.columns[keys:], len(rows)))])
        yield from (batch_of([write(given)]) for given in results)


def map_cogroups(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    """The columns are the keys, whether a row is of the right side, the left side's and the right side's."""
    [function], [result], keys = call.functions, call.results, call.mode["keys"]
    left = slice(keys + 1, keys + 1 + call.mode["left_columns"])
    right = slice(left.stop, None)
    read_left = function.form.table_reader(function.inputs[left], call.options)
    read_right = function.form.table_reader(function.inputs[right], call.options)
    write = function.form.table_writer(result, call.options)
    key_readers = series_readers(function)[:keys]
    takes_key = function.parameter_count() > 2
    for group in groups(inputs):
        rows = joined(group)
        key = [key_of(function, key_readers, rows)] if takes_key else []
        right_rows = pc.sum(rows.column(keys)).as_py()
        left_rows = len(rows) - right_rows
        of_left = read_left(rows.slice(0, left_rows).columns[left], left_rows)
        of_right = read_right(rows.slice(left_rows).columns[right], right_rows)
        yield batch_of([write(function.code(*key, of_left, of_right))])


class Reducer:
    """A function that gives one value for many rows."""

    def __init__(self, call: Call, index: int) -> None:
        self.function = call.functions[index]
        self.readers = series_readers(self.function)
        self.code = self.function.positional(self.function.code)
        self.write = self.function.form.values_writer(call.results[index], call.options)

    def read(self, rows: Any) -> list[Any]:
        return [read(rows.column(at)) for read, at in zip(self.readers, self.function.arguments)]

    def of_batches(self, batches: Iterable[pa.RecordBatch]) -> Any:
        if self.function.shape == "aggregate_iterator":
            return self.function.code(one_or_tuple(self.read(batch)) for batch in batches)
        return self.code(*self.read(joined(batches)))

    def of_frames(self, rows: Any, frames: list[tuple[int, int]]) -> list[Any]:
        columns, part = self.read(rows), self.function.form.part
        return [self.code(*(part(column, start, end) for column in columns)) for start, end in frames]


def aggregate(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    reducers = [Reducer(call, index) for index in range(len(call.functions))]

    def values_of(group: Iterator[pa.RecordBatch]) -> list[Any]:
        batches = group if len(reducers) == 1 else list(group)
        return [reducer.of_batches(batches) for reducer in reducers]

    values = (values_of(group) for group in groups(inputs))
    while rows := list(itertools.islice(values, GROUPS_IN_BATCH)):
        yield batch_of([reducer.write(list(column)) for reducer, column in zip(reducers, zip(*rows))])


def window(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    """With a frame, the first two columns number each row's first and last row from 1. An empty frame has NULLs."""
    reducers = [Reducer(call, index) for index in range(len(call.functions))]
    for group in groups(inputs):
        batches = list(group)
        rows = joined(batches)
        if call.mode["has_frame"]:
            ends = zip(rows.column(0).to_pylist(), rows.column(1).to_pylist())
            frames = [(0, 0) if first is None else (first - 1, last) for first, last in ends]
            yield batch_of([reducer.write(reducer.of_frames(rows, frames)) for reducer in reducers])
        else:
            first = pa.repeat(0, rows.num_rows)
            yield batch_of([reducer.write([reducer.of_batches(batches)]).take(first) for reducer in reducers])

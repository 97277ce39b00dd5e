"""Functions for which it does not matter how the rows are divided."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from .call import Call, Function, Input, batch_of, expect


def apply(call: Call, batch: pa.RecordBatch) -> pa.RecordBatch:
    results = []
    for function, write in zip(call.functions, call.writers):
        result = write(evaluate(function, batch))
        if len(result) != batch.num_rows:
            raise ValueError(
                f"[RESULT_ROWS_MISMATCH] `{function.name}` gave {len(result)} value(s) for {batch.num_rows} row(s)"
            )
        results.append(result)
    return batch_of(results)


def evaluate(function: Function, batch: pa.RecordBatch) -> Any:
    code = function.positional(function.code)
    columns = function.read(batch)
    if function.is_vectorised:
        return code(*columns)
    if not columns:
        return [code() for _ in range(batch.num_rows)]
    values = list(map(code, *columns))
    # `map` takes that exception for the end of its input.
    if len(values) < batch.num_rows:
        raise RuntimeError(f"`{function.name}` raised StopIteration")
    return values


def iterate(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    [function], [write] = call.functions, call.writers
    for result in iterator(function.code(one_or_tuple(function.read(batch)) for batch, _ in inputs)):
        yield batch_of([write(result)])


def map_batches(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    [function], [result] = call.functions, call.results
    read = function.form.batch_reader(function.inputs, call.options)
    write = function.form.batch_writer(result, call.options)
    for rows in iterator(function.code(read(batch.columns, batch.num_rows) for batch, _ in inputs)):
        yield batch_of([write(rows)])


def one_or_tuple(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def iterator(results: Any) -> Iterator[Any]:
    expect(results, Iterable, "an iterator")
    yield from results

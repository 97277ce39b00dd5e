"""Table functions: classes with `eval`, and perhaps `terminate`, `cleanup` and `analyze`."""

import inspect
import itertools
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import udtf
from pyspark.sql.types import StructType

from . import form_arrow, form_objects
from .call import Call, Function, Input, batch_of, check_width, expect
from .channel import Header
from .groups import groups

ROWS_IN_BATCH = 4096
# Stands after the results of each `eval`.
END_OF_ROW = object()
# PySpark 3.5 has no such exception.
SKIP_REST: Any = getattr(udtf, "SkipRestOfInputTableException", ())


def results_of(function: Function, arguments: Iterable[Iterable[Any]]) -> Iterator[Any]:
    """What one instance gives in its life."""
    takes_analysis = function.analysis and len(inspect.getfullargspec(function.code).args) > 1
    instance = function.code(pickle.loads(function.analysis)) if takes_analysis else function.code()
    evaluate = function.positional(instance.eval)
    try:
        try:
            for values in arguments:
                yield from checked(evaluate(*values))
                yield END_OF_ROW
        except SKIP_REST:
            pass
        if hasattr(instance, "terminate"):
            yield from checked(instance.terminate())
    finally:
        if hasattr(instance, "cleanup"):
            instance.cleanup()


def checked(results: Any) -> Any:
    if results is None:
        return ()
    expect(results, Iterable, "an iterable of rows")
    return results


def argument_rows(function: Function, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        columns = function.read(batch)
        yield from zip(*columns) if columns else itertools.repeat((), batch.num_rows)


def as_row(function: Function, value: Any, width: int) -> Any:
    if function.form is form_objects and width == 1 and not isinstance(value, tuple):
        return (value,)
    if isinstance(value, (tuple, list)):
        check_width(len(value), width)
        return tuple(value)
    return value


def table(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    """Each group has an instance of its own. Rows without groups are one."""
    [function], [result], [write] = call.functions, call.results, call.writers
    if function.form is form_arrow:
        yield from arrow_table(call, inputs)
        return
    width = len(result.members())
    lives = (results_of(function, argument_rows(function, group)) for group in groups(inputs))
    rows = (as_row(function, value, width) for life in lives for value in life if value is not END_OF_ROW)
    while batch := list(itertools.islice(rows, ROWS_IN_BATCH)):
        yield batch_of([write(batch)])


def arrow_table(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    [function], [result] = call.functions, call.results
    names = [member.name for member in result.members()]
    writers = [function.writer(member) for member in result.members()]

    def arguments(batch: pa.RecordBatch) -> list[Any]:
        values = function.read(batch)
        if (at := call.mode["table_argument"]) is not None:
            values[at] = pa.RecordBatch.from_struct_array(values[at])
        return values

    for group in groups(inputs):
        for rows in results_of(function, map(arguments, group)):
            if rows is END_OF_ROW:
                continue
            if not isinstance(rows, pa.RecordBatch):
                expect(rows, pa.Table, "pyarrow.Table or pyarrow.RecordBatch")
            check_width(rows.num_columns, len(names))
            arrays = [write(rows.column(name)) for write, name in zip(writers, names)]
            yield batch_of([pa.StructArray.from_arrays(arrays, names)])


def lateral(call: Call, inputs: Iterator[Input]) -> Iterator[pa.RecordBatch]:
    """An array of rows for each input row. As in Spark, the rows of `terminate` join the last one."""
    [function], [result], [write] = call.functions, call.results, call.writers
    width = result.layout.value_type.num_fields
    arguments = argument_rows(function, (batch for batch, _ in inputs))
    arrays: list[list[Any]] = []
    waiting_rows = 0

    def noted() -> Iterator[tuple[Any, ...]]:
        for values in arguments:
            arrays.append([])
            yield values

    for value in results_of(function, noted()):
        waiting_rows += 1
        if value is not END_OF_ROW:
            if arrays:
                arrays[-1].append(as_row(function, value, width))
        elif waiting_rows >= ROWS_IN_BATCH:
            yield batch_of([write(arrays[:-1])])
            del arrays[:-1]
            waiting_rows = 0
    # The function may have asked to skip these.
    arrays.extend([] for _ in arguments)
    yield batch_of([write(arrays)])


def analyze(call: Call, constants: pa.RecordBatch, arguments: list[Header]) -> tuple[Header, object]:
    [function] = call.functions
    described = []
    for column, array, argument in zip(function.inputs, constants.columns, arguments):
        [value] = form_objects.reader(column, call.options)(array)
        described.append(udtf.AnalyzeArgument(column.type, value, argument["is_table"], argument["is_constant"]))
    result = function.positional(function.code.analyze)(*described)
    expect(result, udtf.AnalyzeResult, "an AnalyzeResult")
    expect(result.schema, StructType, "a StructType as its schema")
    order = [
        {
            "text": key.name,
            "is_descending": not key.ascending,
            "nulls_first": key.ascending if key.overrideNullsFirst is None else key.overrideNullsFirst,
        }
        for key in result.orderBy
    ]
    analysis = {
        "schema": result.schema.jsonValue(),
        "is_single_partition": result.withSinglePartition,
        "partition": [key.name for key in result.partitionBy],
        "order": order,
        "select": [(item.name, item.alias) for item in result.select],
    }
    return {"kind": "analyzed", "analysis": analysis}, cloudpickle.dumps(result)  # type: ignore[no-untyped-call]

"""Columns as lists of Python objects, under the rules of `udf(useArrow=True)`: a result is cast, or is an error."""

import importlib.util
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import types

from .call import Column, Options, whole

# PySpark 3.5 has its converters in the client.
HAS_MOVED = importlib.util.find_spec("pyspark.sql.conversion") is not None
conversion = importlib.import_module("pyspark.sql.conversion" if HAS_MOVED else "pyspark.sql.connect.conversion")

NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType, types.BooleanType)


def reader(column: Column, options: Options) -> Callable[[pa.Array], list[Any]]:
    if isinstance(column.type, (*NUMBERS, types.StringType)):
        return plain_values
    # Releases before 4.1 do not know the keyword.
    keywords: dict[str, Any] = {} if options.binary_as_bytes else {"binary_as_bytes": False}
    convert = conversion.ArrowTableToRowsConversion._create_converter(column.type, **keywords)
    return lambda array: [convert(value) for value in array.to_pylist()]


def plain_values(array: pa.Array) -> list[Any]:
    """NumPy is faster, but would turn numbers with NULLs among them into floats."""
    values: list[Any] = array.to_pylist() if array.null_count else array.to_numpy(zero_copy_only=False).tolist()
    return values


def writer(column: Column, options: Options) -> Callable[[list[Any]], pa.Array]:
    convert = conversion.LocalDataToArrowConversion._create_converter(column.type)
    is_number = isinstance(column.type, NUMBERS)
    is_string = isinstance(column.type, types.StringType)

    def write(values: list[Any]) -> pa.Array:
        if not is_number and not (is_string and are_all(values, str)):
            values = [convert(value) for value in values]
        try:
            return whole(pa.array(values, column.layout))
        except pa.ArrowInvalid:
            return whole(pa.array(values).cast(column.layout, safe=options.casts_safely))

    return write


def are_all(values: list[Any], kind: type) -> bool:
    """Apart from None. A subclass does not count, so True is no int."""
    return set(map(type, values)) <= {kind, type(None)}

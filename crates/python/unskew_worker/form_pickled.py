"""Columns as lists of Python objects, under the rules of `udf(useArrow=False)`.

Spark unpickles such results in the JVM, where a value of another type than the declared one becomes NULL: 1 as a
double, or 1.0 as an int.
"""

import array
import contextlib
import datetime
import decimal
import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import types

from .call import Column, Options, whole
from .form_objects import are_all, reader

__all__ = ["reader", "writer"]

Convert = Callable[[Any], Any]
SEQUENCES = (list, tuple, array.array)
TIMES = (datetime.date, datetime.time, datetime.timedelta)
KNOWN_TO_JAVA = (*SEQUENCES, *TIMES, type(None), int, float, complex, str, bytes, bytearray, dict, set, decimal.Decimal)
EXACT: dict[type, type] = {
    types.BooleanType: bool,
    types.ByteType: int,
    types.ShortType: int,
    types.IntegerType: int,
    types.LongType: int,
    types.FloatType: float,
    types.DoubleType: float,
    types.StringType: str,
}


def writer(column: Column, _: Options) -> Callable[[list[Any]], pa.Array]:
    convert = converter(column.type, column.layout)
    exact = EXACT.get(type(column.type))

    def write(values: list[Any]) -> pa.Array:
        if exact is not None and are_all(values, exact):
            with contextlib.suppress(pa.ArrowInvalid, OverflowError):
                return whole(pa.array(values, column.layout))
        return whole(pa.array([convert(column.type.toInternal(value)) for value in values], column.layout))

    return write


def converter(kind: types.DataType, layout: pa.DataType) -> Convert:
    convert = known_converter(kind, layout)

    def checked(value: Any) -> Any:
        # NumPy's float is a subclass of Python's, with a pickle of its own.
        if not isinstance(value, KNOWN_TO_JAVA) or type(value).__module__ == "numpy":
            name = f"{type(value).__module__}.{type(value).__name__}"
            raise TypeError(f"a function without Arrow cannot return {name}; convert it, or pass useArrow=True")
        return None if value is None else convert(value)

    return checked


def known_converter(kind: types.DataType, layout: pa.DataType) -> Convert:
    if isinstance(kind, types.StringType):
        return java_text
    if isinstance(kind, types.BinaryType):
        return binary
    if isinstance(kind, types.DecimalType):
        return rounding(kind)
    if isinstance(kind, types.ArrayType):
        element = converter(kind.elementType, layout.value_type)
        return lambda value: [element(it) for it in value] if isinstance(value, (*SEQUENCES, bytes)) else None
    if isinstance(kind, types.MapType):
        key, item = converter(kind.keyType, layout.key_type), converter(kind.valueType, layout.item_type)
        return lambda value: [(key(k), item(v)) for k, v in value.items()] if isinstance(value, dict) else None
    if isinstance(kind, types.StructType):
        return structure([converter(field.dataType, layout[at].type) for at, field in enumerate(kind)])
    if kind.typeName() == "variant":
        return lambda value: value
    if pa.types.is_integer(layout) or pa.types.is_temporal(layout):
        return wrapping(layout.bit_width)
    exact = EXACT.get(type(kind))
    return lambda value: value if type(value) is exact else None


def wrapping(bits: int) -> Convert:
    """Java cuts a long down to the declared width."""
    half = 1 << (bits - 1)
    return lambda value: (
        (value + half) % (2 * half) - half if type(value) is int and -(2**63) <= value < 2**63 else None
    )


def rounding(kind: types.DecimalType) -> Convert:
    unit = decimal.Decimal(1).scaleb(-kind.scale)
    context = decimal.Context(prec=kind.precision, rounding=decimal.ROUND_HALF_UP)

    def convert(value: Any) -> Any:
        try:
            return context.quantize(value, unit) if isinstance(value, decimal.Decimal) else None
        except decimal.InvalidOperation:
            raise ValueError(f"{value} does not fit {kind.simpleString()}") from None

    return convert


def binary(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode()
    return bytes(value) if isinstance(value, (bytes, bytearray)) else None


def structure(members: list[Convert]) -> Convert:
    def convert(value: Any) -> Any:
        if len(value) != len(members):
            raise ValueError(f"the function gave {len(value)} value(s) for a struct of {len(members)}")
        return tuple(member(it) for member, it in zip(members, value))

    return convert


def java_text(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return java_double(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(java_text, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{java_text(key)}={java_text(item)}" for key, item in value.items()) + "}"
    return str(value)


def java_double(value: float) -> str:
    if not math.isfinite(value):
        return repr(value).replace("nan", "NaN").replace("inf", "Infinity")
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    digits, exponent = f"{decimal.Decimal(repr(value)).normalize():E}".split("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"

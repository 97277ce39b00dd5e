"""The functions of one operator, unpickled, with the columns that they read and give."""

import importlib
import inspect
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql.types import DataType, StructType

from .channel import Header


class Input(NamedTuple):
    batch: pa.RecordBatch
    group_starts: list[int]


class Column(NamedTuple):
    name: str
    type: DataType
    layout: pa.DataType

    def members(self) -> list["Column"]:
        assert isinstance(self.type, StructType)
        return [Column(field.name, field.dataType, self.layout[at].type) for at, field in enumerate(self.type)]


# Takes the columns and the number of rows, which counts where there are no columns.
RowsReader = Callable[[list[pa.Array], int], Any]


class Options(NamedTuple):
    zone: str
    casts_safely: bool
    binary_as_bytes: bool
    assigns_by_name: bool
    variables: list[list[str]]


class Function:
    def __init__(self, spec: Header, blobs: Iterator[bytes], inputs: list[Column], options: Options) -> None:
        self.name: str = spec["name"]
        self.shape: str = spec["shape"]
        self.options = options
        # The module that converts this function's values. Each has a `reader` and a `writer` for a column. Those of
        # pandas and Arrow also convert a `batch` of any rows, a group's `table` or a `part` of it, and groups'
        # `values`.
        self.form: Any = importlib.import_module(f"{__package__}.form_{spec['form']}")
        self.is_vectorised = spec["form"] in ("pandas", "arrow")
        code = pickle.loads(next(blobs))
        self.code: Any = code if self.shape == "table" else code[0]
        self.analysis = next(blobs)
        self.arguments: list[int] = spec["arguments"]
        self.keywords: list[Any] = spec["keywords"]
        self.inputs = [inputs[at] for at in self.arguments]
        self.readers = [self.form.reader(column, options) for column in self.inputs]

    def read(self, rows: Any) -> list[Any]:
        """The arguments, from a batch or a table."""
        return [read(rows.column(at)) for read, at in zip(self.readers, self.arguments)]

    def writer(self, result: Column) -> Callable[[Any], pa.Array]:
        write: Callable[[Any], pa.Array] = self.form.writer(result, self.options)
        return write

    def positional(self, code: Callable[..., Any]) -> Callable[..., Any]:
        """Takes every argument by position, and passes the named ones on by name."""
        names = [name for name in self.keywords if name is not None]
        if not names:
            return code
        unnamed = len(self.keywords) - len(names)
        return lambda *values: code(*values[:unnamed], **dict(zip(names, values[unnamed:])))

    def parameter_count(self) -> int:
        return len(inspect.getfullargspec(self.code).args)


class Call:
    def __init__(self, request: Header, body: bytes) -> None:
        blobs = split(body, request["lengths"])
        self.mode: Header = request["mode"]
        self.options = Options(**request["options"])
        os.environ.update({name: value for name, value in self.options.variables})
        self.inputs = columns(request["inputs"], next(blobs))
        self.results = columns(request["results"], next(blobs))
        self.functions = [Function(spec, blobs, self.inputs, self.options) for spec in request["functions"]]
        self.writers = [function.writer(result) for function, result in zip(self.functions, self.results)]


def split(body: bytes, lengths: list[int]) -> Iterator[bytes]:
    start = 0
    for length in lengths:
        yield body[start : start + length]
        start += length


def columns(types: Header, layouts: bytes) -> list[Column]:
    return Column("", StructType.fromJson(types), pa.struct(pa.ipc.open_stream(layouts).schema)).members()


def batch_of(arrays: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(arrays), [f"_{at}" for at in range(len(arrays))])


def whole(array: Any) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def expect(value: Any, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"[UDF_RETURN_TYPE] the function must give {wanted}, not {type(value).__name__}")


def check_names(given: Sequence[Any], wanted: Sequence[str]) -> None:
    missing = [name for name in wanted if name not in given]
    extra = [name for name in given if name not in wanted]
    if missing or extra:
        raise ValueError(
            f"[RESULT_COLUMN_NAMES_MISMATCH] the result lacks the columns {missing}, and its schema lacks {extra}"
        )


def check_width(given: int, wanted: int) -> None:
    if given != wanted:
        raise ValueError(f"[RESULT_COLUMN_SCHEMA_MISMATCH] the result has {given} column(s), and its schema {wanted}")

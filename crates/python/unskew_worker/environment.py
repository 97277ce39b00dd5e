"""Checks that this Python can run the client's functions, and puts the session's artifacts within their reach."""

import functools
import importlib
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

FOLDER = Path(sys.argv[1])
ADVICE = "set PYSPARK_PYTHON where `unskew serve` and any executors start"


class Unfit(Exception):
    """Its message says all, so it is shown without a traceback."""


def prepare(python_versions: list[str], needs_pandas: bool) -> None:
    own = "{}.{}".format(*sys.version_info)
    for version in python_versions:
        if version != own:
            raise Unfit(
                f"[PYTHON_VERSION_MISMATCH] the client has Python {version}, and {sys.executable} is {own}; {ADVICE}"
            )
    add_artifacts()
    for package in ["pyspark", "pyarrow", *(["pandas"] if needs_pandas else [])]:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise Unfit(f"{sys.executable} cannot import {package} ({error}); install it, or {ADVICE}") from None
    tell_spark_files()


@functools.cache
def add_artifacts() -> None:
    modules, files = FOLDER / "pyfiles", FOLDER / "files"
    sys.path[:0] = map(str, [modules, *sorted(path for path in modules.glob("*") if path.suffix != ".py")])
    for archive in (FOLDER / "archives").glob("*"):
        unpack(archive, files)
    if files.exists():
        sys.path[:] = map(os.path.abspath, sys.path)
        os.chdir(files)


def unpack(archive: Path, files: Path) -> None:
    """`data.zip#input` becomes the folder `input`. The session's other workers may be doing the same."""
    name, _, alias = archive.name.partition("#")
    target = files / (alias or name)
    if target.exists():
        return
    files.mkdir(exist_ok=True)
    staged = tempfile.mkdtemp(dir=FOLDER)
    shutil.unpack_archive(archive, staged, "tar" if tarfile.is_tarfile(archive) else "zip")
    try:
        os.rename(staged, target)
    except OSError:
        if not target.exists():
            raise
        shutil.rmtree(staged)


@functools.cache
def tell_spark_files() -> None:
    """The package `pyspark-client` has no `SparkFiles`."""
    spark_files = getattr(importlib.import_module("pyspark"), "SparkFiles", None)
    if spark_files is not None:
        spark_files._root_directory = str(FOLDER / "files")
        spark_files._is_running_on_worker = True

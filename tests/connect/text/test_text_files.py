"""Through PySpark, CSV, JSON and text are read and written as the real Spark did when `answers.jsonl` was recorded."""

import json
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# A part of Spark's error, and what ours must say for the same cause.
CAUSES = {
    "MALFORMED_CSV_RECORD|JsonEOFException|CANNOT_PARSE_JSON_FIELD": "the mode is FAILFAST",
    "INVALID_CORRUPT_RECORD_TYPE": "must be a string",
    "QUERY_ONLY_CORRUPT_RECORD_COLUMN": "QUERY_ONLY_CORRUPT_RECORD_COLUMN",
    "COLUMN_ALREADY_EXISTS": "COLUMN_ALREADY_EXISTS",
    "CSV datasource doesn't support": "of type (array|void)",
    "Text data ?source": "one column, of type string",
    "ClassCastException": "map<int,int> cannot be read from JSON",
    "EXCEEDS_ONE_CHARACTER": "quote is one character",
    "Unescaped quote": "unescaped quote",
    "INVALID_LINE_SEPARATOR": "option lineSep",
    "Delimiter|DELIMITER": "option sep",
    "CSV header": "enforceSchema is false",
    "CHARSET": "option encoding",
    "header flag": "header is true or false",
    "PATTERN_RECOGNITION|Unsupported field": "date pattern",
    "PARSE_DATETIME_BY_NEW_PARSER": "only Spark 2 reads",
    "CODEC_NOT_AVAILABLE": "option compression",
}


def answers(path):
    return {each["case"]: each for each in map(json.loads, path.read_text().splitlines())}


SPARKS = answers(HERE / "answers.jsonl")


@pytest.fixture(scope="module")
def ours(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    with serve(folder) as server:
        server.python(HERE / "answer.py", "ours.jsonl")
    return answers(folder / "ours.jsonl")


def test_every_case_has_sparks_answer(ours):
    assert ours.keys() == SPARKS.keys()


@pytest.mark.parametrize("case", SPARKS)
def test_same_answer(ours, case):
    theirs = SPARKS[case]
    if "error" in theirs:
        [cause] = [said for sparks, said in CAUSES.items() if re.search(sparks, theirs["error"])]
        assert re.search(cause, ours[case]["error"])
    else:
        assert ours[case] == theirs


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "deflate", "snappy", "lz4"])
def test_compressed_files_are_read_back(serve, tmp_path, codec):
    script = f"""
rows = spark.range(30000).selectExpr("'row ' || id AS value")
for kind in ["csv", "json", "text"]:
    rows.write.save(kind, kind, compression="{codec}")
    back = spark.read.load(kind, kind, "value string")
    print(back.count(), rows.subtract(back).count())
"""
    with serve(tmp_path) as server:
        assert server.run(script).splitlines() == ["30000 0"] * 3
    assert not list(tmp_path.glob("csv/*.csv"))


def test_malformed_rows_are_counted_in_the_log_and_the_profile(serve, tmp_path, capfd):
    (tmp_path / "a.csv").write_text("1,x\nzz,y\n3\n")
    with serve(tmp_path, "--history=runs") as server:
        assert server.run('print(len(spark.read.csv("a.csv", "a int, b string").collect()))') == "3"
    assert re.search(r"WARN .*2 malformed row\(s\)", capfd.readouterr().err)
    [run] = (tmp_path / "runs").rglob("*.json")
    assert sum(map(int, re.findall(r'"malformed_rows": ?(\d+)', run.read_text()))) == 2


def test_empty_files_have_no_rows_and_no_schema(serve, tmp_path):
    (tmp_path / "empty").touch()
    script = """
for kind in ["csv", "json"]:
    frame = spark.read.load("empty", kind)
    print(frame.count(), frame.columns)
"""
    with serve(tmp_path) as server:
        assert server.run(script).split() == ["0", "[]"] * 2

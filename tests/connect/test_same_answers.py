"""Each script must give the same rows, names, types, nullability, printed text or error on us as on the real Spark."""

import re
from pathlib import Path

import pytest
from both_engines import VIEWS, run_on_both
from product import ROOT

HERE = Path(__file__).parent


def lines(name):
    return [line for line in (HERE / name).read_text().splitlines() if line and not line.startswith("#")]


FUNCTIONS = [f"p.select('id', {calls})" for calls in lines("functions.txt")]
QUERIES = [f"{VIEWS}; spark.sql({query!r})" for query in lines("queries.txt")]
PIPELINES = ["sessions", "validity_ranges", "deduplicate", "daily_rollup", "funnel"]
RECIPES = ["find_hot_keys", "salt_join", "salt_aggregate", "tune"]
EXAMPLES = [f"example('{name}')" for name in PIPELINES + RECIPES]
WRITTEN = [script for name in ["scripts", "steps", "folders", "catalog"] for script in lines(f"{name}.txt")]
JOBS = [f"job('{file.stem}')" for file in sorted((HERE / "jobs").glob("*.py"))]
SCRIPTS = WRITTEN + FUNCTIONS + QUERIES + EXAMPLES + JOBS
FAILING = lines("failing.txt")
SKEW_JOIN = "example('skew_join')"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, serve):
    return run_on_both([*SCRIPTS, *FAILING, SKEW_JOIN], tmp_path_factory, serve)


@pytest.mark.parametrize("script", SCRIPTS)
def test_same_answer(outcomes, script):
    ours, theirs = (outcome[script] for outcome in outcomes)
    assert "error" not in theirs
    assert ours == theirs


@pytest.mark.parametrize("script", FAILING)
def test_same_exception(outcomes, script):
    ours, theirs = (outcome[script] for outcome in outcomes)
    assert ours.get("error") == theirs["error"], ours


def test_explain_after_an_action_shows_the_split(outcomes):
    ours, theirs = (outcome[SKEW_JOIN]["printed"] for outcome in outcomes)
    assert ours.splitlines()[:2] == theirs.splitlines()[:2]
    assert "skew=true" in ours


def test_every_documented_function_is_compared_with_spark():
    rows = [line.split(" | ")[0] for line in (ROOT / "docs/functions.md").read_text().splitlines() if line[:3] == "| `"]
    spellings = [re.findall(r"`(\w+)", row) for row in rows]
    cases = [file.read_text() for file in (ROOT / "crates/unskew/tests/spark/cases").iterdir()]
    words = set(re.findall(r"\w+", "\n".join(SCRIPTS + cases).lower()))
    assert [names for names in spellings if names and words.isdisjoint(names)] == [] and len(rows) > 300

"""Random queries in Spark's own dialect. UNSKEW_SPARK_QUERIES and UNSKEW_RANDOM_SEED choose another run."""

import itertools
import os

from both_engines import VIEWS, run_on_both
from random_sql import query

QUERIES = int(os.environ.get("UNSKEW_SPARK_QUERIES", 60))
SEED = int(os.environ.get("UNSKEW_RANDOM_SEED", 0))


def test_what_spark_answers_has_the_same_names_types_and_rows_here(tmp_path_factory, serve):
    scripts, seeds = set(), itertools.count(SEED)
    while len(scripts) < QUERIES:
        scripts.add(f"spark.sql({query(next(seeds))!r})")
    scripts = sorted(scripts)
    ours, theirs = run_on_both([VIEWS, *scripts], tmp_path_factory, serve)
    answered = [script for script in scripts if "error" not in theirs[script]]
    assert len(answered) > 0.9 * QUERIES
    wrong = [script for script in answered if ours[script] != theirs[script]]
    assert not wrong, "\n\n".join(f"{script}\nSpark: {theirs[script]}\nfound: {ours[script]}" for script in wrong)

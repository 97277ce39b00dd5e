"""`unskew check` on a log that the real Spark has written."""

from product import answer


def test_a_log_gives_the_blockers_of_its_settings_plans_and_stages(spark, tmp_path):
    with spark.application() as (session, logs):
        session.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
        session.sql("SELECT sentences(name), upper(name), CAST(k AS INT) FROM dims LIMIT 1").collect()
        session.range(1).write.xml(str(tmp_path / "xml"), rowTag="row")
        # These two run on RDDs within Spark, and are no blockers.
        (tmp_path / "numbers.csv").write_text("1\n")
        session.read.csv(str(tmp_path / "numbers.csv"), inferSchema=True).foreach(str)
        session.sparkContext.parallelize([1], 1).collect()
    found = answer("check", logs, status=3)
    blockers = {blocker["kind"]: blocker for blocker in found["blockers"]}
    assert len(found["blockers"]) == 4 and all(blocker["way_round"] for blocker in blockers.values())
    assert "ignoreCorruptFiles" in blockers["setting"]["message"]
    assert "sentences" in blockers["function"]["message"] and blockers["function"]["within"].startswith("query ")
    assert "xml" in blockers["format"]["message"]
    assert "RDD" in blockers["api"]["message"] and blockers["api"]["within"].startswith("stage ")
    assert "check the scripts too" in found["not_judged"][0]["message"]

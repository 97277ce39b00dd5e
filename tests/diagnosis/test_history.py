"""Saving runs and reading them back. The rules for trends are tested beside their code."""

from concurrent.futures import ThreadPoolExecutor

from product import answer, unskew


def save(runs, day, *flags):
    unskew("sql", f"SELECT count(*) FROM range(9) WHERE id > {day}", "--history", runs, *flags)


def test_runs_are_grouped_by_job_or_else_by_query(tmp_path):
    save(tmp_path, 1)
    save(tmp_path, 2)
    save(tmp_path, 3, "--job", "nightly")
    jobs = answer("history", tmp_path)["jobs"]
    assert sorted((job["job"] == "nightly", len(job["runs"])) for job in jobs) == [(False, 2), (True, 1)]


def test_concurrent_writers_and_a_damaged_file_lose_no_other_run(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda day: save(tmp_path, day), range(8)))
    damaged = next(tmp_path.glob("*.json"))
    damaged.write_text(damaged.read_text()[:50])
    assert damaged.name in unskew("history", tmp_path).stderr
    assert [len(job["runs"]) for job in answer("history", tmp_path)["jobs"]] == [7]


def test_a_new_hot_key_fails_the_check(data, tmp_path):
    def measure(table):
        unskew("keys", data / table, "--key", "k", "--history", tmp_path, "--job", 'a "job"\n')

    measure("even")
    measure("even")
    unskew("history", tmp_path, "--check")
    measure("facts")
    assert "1 is a new hot key" in unskew("history", tmp_path, "--check", status=3).stdout
    metrics = unskew("history", tmp_path, "--format", "prometheus").stdout.splitlines()
    [share] = [line for line in metrics if line.startswith("unskew_hot_share{")]
    assert r'"a \"job\"\n"' in share
    assert round(float(share.split()[-1]), 2) == 0.8


def test_a_spark_log_is_saved_once(spark, tmp_path):
    _, log = spark.run("SELECT count(*) FROM dims")
    for _ in range(2):
        unskew("doctor", log, "--history", tmp_path)
    assert [(job["source"], len(job["runs"])) for job in answer("history", tmp_path)["jobs"]] == [("doctor", 1)]


def test_each_days_partition_is_no_new_hot_key(tmp_path):
    for day in [1, 2]:
        write = [f"--output={tmp_path / 'out'}", "--partition-by=day", "--mode=overwrite-partitions"]
        unskew(
            "sql",
            f"SELECT id, {day} AS day FROM range(100000)",
            *write,
            f"--history={tmp_path / 'runs'}",
            "--job=daily",
        )
    unskew("history", tmp_path / "runs", "--check")

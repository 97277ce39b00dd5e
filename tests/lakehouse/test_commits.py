"""A commit happens whole or not at all, wherever its writer is stopped and whoever races with it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from itertools import count, islice

import pytest
from proxy import LOST

IN_S3 = pytest.mark.parametrize("lake", ["delta in s3", "iceberg in s3", "catalog"], indirect=True)
COUNTERS = "PARTITIONED BY (part) AS SELECT id, id % 2 AS part, 0 AS n FROM range(4)"
MERGE = """MERGE INTO @t t USING range(3, 6) s ON t.id = s.id
           WHEN MATCHED THEN UPDATE SET n = n + 1
           WHEN NOT MATCHED THEN INSERT (id, part, n) VALUES (s.id, s.id % 2, 0)"""
BEFORE = [(0, 0, 0), (1, 1, 0), (2, 0, 0), (3, 1, 0)]
MERGED = [(0, 0, 0), (1, 1, 0), (2, 0, 0), (3, 1, 1), (4, 0, 0), (5, 1, 0)]
TURN = threading.Lock()


def outcomes(processes):
    return [(process.communicate(timeout=200)[1], process.returncode) for process in processes]


def is_commit(request):
    if request.method == "POST":
        return b'"requirements"' in request.body
    return request.method == "PUT" and request.path.endswith(".json") and "if-none-match" in request.headers


def one_at_a_time(request):
    """SeaweedFS 4.18 accepts several commits on one snapshot if they come at the same moment."""
    with TURN:
        return request.forward()


def overtaken(lake, slow, quick):
    """Runs `quick` just before `slow` commits, and gives the message and the status of `slow`."""
    proxy, first = getattr(lake, "catalog_proxy", lake.proxy), threading.Lock()

    def hook(request):
        if is_commit(request) and first.acquire(blocking=False):
            lake.run(quick)

    proxy.hook = hook
    [outcome] = outcomes([lake.start(slow)])
    assert first.locked()
    return outcome


@pytest.mark.parametrize("lake", ["delta", "iceberg", "delta in s3", "iceberg in s3", "catalog"], indirect=True)
def test_no_update_is_lost_among_writers_at_once(lake):
    lake.create(COUNTERS)
    if hasattr(lake, "catalog_proxy"):
        lake.catalog_proxy.hook = one_at_a_time
    updates = [lake.start("UPDATE @t SET n = n + 1 WHERE part = 0") for _ in range(4)]
    appends = [lake.start(f"INSERT INTO @t VALUES ({id}, 2, 0)") for id in range(4, 8)]
    assert outcomes(appends) == [("", 0)] * 4
    ends = outcomes(updates)
    assert all(status == 0 or "a concurrent writer" in message for message, status in ends), ends
    won = sum(status == 0 for _, status in ends)
    assert won > 0
    assert lake.rows() == [(0, 0, won), (1, 1, 0), (2, 0, won), (3, 1, 0)] + [(id, 2, 0) for id in range(4, 8)]


@IN_S3
def test_an_overtaken_writer_commits_unless_it_would_have_read_other_rows(lake):
    lake.create(COUNTERS)
    update = "UPDATE @t SET n = n + 1 WHERE part = 0"
    assert overtaken(lake, update, "DELETE FROM @t WHERE part = 1") == ("", 0)
    for quick, cause in [
        ("DELETE FROM @t WHERE id = 2", "changed or removed rows"),
        ("INSERT INTO @t VALUES (4, 0, 7)", "added rows"),
        ("ALTER TABLE @t ADD COLUMNS (note STRING)", "changed the table's definition"),
    ]:
        message, status = overtaken(lake, update, quick)
        assert status == 1 and cause in message
    assert lake.rows() == [(0, 0, 1, None), (4, 0, 7, None)]


@IN_S3
def test_of_two_who_create_a_table_one_does(lake):
    message, status = overtaken(lake, "CREATE TABLE @t AS SELECT 1 AS id", "CREATE TABLE @t AS SELECT 2 AS id")
    assert status == 1 and "created the table" in message
    assert lake.rows() == [(2,)]


@IN_S3
def test_a_commit_whose_answer_is_lost_counts_once(lake):
    lake.create(COUNTERS)
    first = threading.Lock()

    def hook(request):
        if is_commit(request) and first.acquire(blocking=False):
            request.forward()
            return LOST
        return None

    getattr(lake, "catalog_proxy", lake.proxy).hook = hook
    lake.run(MERGE)
    assert first.locked() and lake.rows() == MERGED


@pytest.mark.parametrize("lake", ["delta in s3", "iceberg in s3"], indirect=True)
def test_a_writer_killed_at_any_request_leaves_all_or_nothing(lake):
    traps, lock = {}, threading.Lock()

    def hook(request):
        # A request to delete many objects names them in its body.
        table = (request.key or request.body.decode().partition("<Key>")[2]).partition("/")[0]
        with lock:
            trap = traps.get(table)
            if trap is None or request.method in ("GET", "HEAD"):
                return None
            trap["left"] -= 1
            if trap["left"] != -1:
                return None
            request.forward()
            trap["process"].kill()
            return LOST

    def is_killed_at(step):
        own = copy(lake)
        own.path += str(step)
        own.create(COUNTERS)
        with lock:
            process = own.start(MERGE)
            traps[f"t{step}"] = {"left": step, "process": process}
        [(message, status)] = outcomes([process])
        del traps[f"t{step}"]
        assert status <= 0, message
        if own.rows() == BEFORE:
            assert status < 0
            own.run(MERGE)
        assert own.rows() == MERGED
        return status < 0

    lake.proxy.hook = hook
    steps, killed = count(), []
    with ThreadPoolExecutor(4) as pool:
        while all(killed):
            killed += pool.map(is_killed_at, islice(steps, 4))
    assert sum(killed) >= 5

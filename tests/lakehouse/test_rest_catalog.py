"""An Iceberg REST catalog, under Spark's keys."""

import json

import pytest
from proxy import Response

pytestmark = pytest.mark.parametrize("lake", ["catalog"], indirect=True)


def tokens(lake):
    return {request.headers.get("authorization") for request in lake.catalog_proxy.requests if "oauth" not in request.path}


def test_namespaces_and_tables_are_the_servers(lake):
    lake.run("CREATE NAMESPACE lake.hr; USE lake.hr; CREATE TABLE people AS SELECT 1 AS id; INSERT INTO people VALUES (2)")
    assert len(lake.catalog.load_table("hr.people").scan().to_arrow()) == 2
    assert lake.run("SHOW NAMESPACES IN lake") == [("hr",), ("sales",)]
    assert [row[1] for row in lake.run("SHOW TABLES IN lake.hr")] == ["people"]
    assert lake.run("SELECT sum(id) FROM hr.people", "--conf=spark.sql.defaultCatalog=lake") == [(3,)]
    assert "not empty" in lake.refusal("DROP NAMESPACE lake.hr")
    lake.run("DROP TABLE lake.hr.people; DROP NAMESPACE lake.hr")
    assert lake.catalog.list_namespaces() == [("sales",)]
    assert "TABLE_OR_VIEW_NOT_FOUND" in lake.refusal("FROM @t")


def test_a_token_stands_for_credentials(lake):
    lake.create("AS SELECT 1 AS id")
    [token] = tokens(lake)
    del lake.settings["credential"]
    lake.settings["token"] = token.removeprefix("Bearer ")
    lake.catalog_proxy.requests.clear()
    assert lake.rows() == [(1,)] and tokens(lake) == {token}


def test_wrong_credentials_are_refused_and_not_shown(lake):
    lake.settings["credential"] = "someone:not-the-secret"
    message = lake.refusal("FROM @t")
    assert "401" in message and "not-the-secret" not in message
    assert "not-the-secret" not in str(lake.run("SET"))


def test_a_token_that_has_expired_is_renewed(lake):
    lake.create("AS SELECT 1 AS id")
    expired = [Response(401, body=json.dumps({"error": {"message": "expired"}}).encode())]
    lake.catalog_proxy.hook = lambda request: expired.pop() if expired and "tables" in request.path else None
    lake.catalog_proxy.requests.clear()
    assert lake.run("FROM @t") == [(1,)]
    assert sum("oauth" in request.path for request in lake.catalog_proxy.requests) == 2

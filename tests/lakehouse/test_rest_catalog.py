"""An Iceberg REST catalog, under Spark's keys."""

import json
from urllib.parse import parse_qs

import pytest
from proxy import Response

pytestmark = pytest.mark.parametrize("lake", ["catalog"], indirect=True)


class Guard:
    """Asks for tokens in front of the server, which has no OAuth of its own. A token is good for some requests."""

    def __init__(self, lake, lifetime=1000):
        self.lifetime, self.uses_left = lifetime, {"Bearer given": lifetime}
        lake.catalog_proxy.hook = self.admit

    def admit(self, request):
        if request.path == "/v1/oauth/tokens":
            form = parse_qs(request.body.decode())
            if (form["client_id"], form["client_secret"]) != (["nightly"], ["s3cr&t:1"]):
                return Response(401, body=b'{"error": "invalid_client"}')
            token = f"token-{len(self.uses_left)}"
            self.uses_left[f"Bearer {token}"] = self.lifetime
            return Response(200, body=json.dumps({"access_token": token}).encode())
        token = request.headers.pop("authorization", None)
        if not self.uses_left.get(token):
            return Response(401, body=b'{"error": {"message": "no valid token"}}')
        self.uses_left[token] -= 1
        return None


def test_namespaces_and_tables_are_the_servers(lake):
    lake.run(
        "CREATE NAMESPACE lake.hr; USE lake.hr; CREATE TABLE people AS SELECT 1 AS id; INSERT INTO people VALUES (2)"
    )
    assert len(lake.catalog.load_table("hr.people").scan().to_arrow()) == 2
    assert lake.run("SHOW NAMESPACES IN lake") == [("hr",), ("sales",)]
    assert [row[1] for row in lake.run("SHOW TABLES IN lake.hr")] == ["people"]
    assert lake.run("SELECT sum(id) FROM hr.people", "--conf=spark.sql.defaultCatalog=lake") == [(3,)]
    assert "not empty" in lake.refusal("DROP NAMESPACE lake.hr")
    lake.run("DROP TABLE lake.hr.people; DROP NAMESPACE lake.hr")
    assert lake.catalog.list_namespaces() == [("sales",)]
    assert "TABLE_OR_VIEW_NOT_FOUND" in lake.refusal("FROM @t")


def test_a_token_is_sent_with_every_request(lake):
    Guard(lake)
    assert "no valid token" in lake.refusal("FROM @t")
    lake.settings["token"] = "given"
    lake.create("AS SELECT 1 AS id")
    assert lake.rows() == [(1,)]


def test_credentials_fetch_a_token_whenever_the_last_has_expired(lake):
    guard = Guard(lake, lifetime=2)
    lake.settings["credential"] = "nightly:s3cr&t:1"
    lake.create("AS SELECT 1 AS id")
    assert len(guard.uses_left) > 2
    assert lake.rows() == [(1,)]


def test_wrong_credentials_are_refused_and_not_shown(lake):
    Guard(lake)
    lake.settings["credential"] = "nightly:not-the-secret"
    message = lake.refusal("FROM @t")
    assert "invalid_client" in message and "not-the-secret" not in message
    assert "not-the-secret" not in str(lake.run("SET"))

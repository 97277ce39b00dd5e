"""Hadoop's keys for S3, by each way of setting them."""

import base64
import subprocess
from urllib.parse import parse_qsl

import pytest
from product import BINARY, running_cluster
from proxy import Response, refusal
from s3 import KEY, OTHER_KEY, OTHER_SECRET, OTHER_USER, PUBLIC, Bucket, conf, scope, users

READ = "SELECT id FROM t"
RIGHT = "id\n7\n"
PROVIDER = "aws.credentials.provider"


@pytest.fixture
def table(bucket):
    bucket.put("t.csv", b"id\n7\n")
    return f"--table=t={bucket.url}/t.csv"


@pytest.mark.parametrize(
    "way", ["conf", "properties file", "file without the prefix", "SET", "SET without the prefix", "per bucket"]
)
def test_settings_override_the_environment(sql, table, bucket, proxy, second, tmp_path, way):
    address = {"endpoint": second.url.removeprefix("http://"), "connection.ssl.enabled": "false"}
    entries = OTHER_USER | address | {"endpoint.region": "eu-north-1"}
    lines = [f"spark.hadoop.fs.s3a.{key}={value}" for key, value in entries.items()]
    (tmp_path / "spark.conf").write_text("\n".join(lines))
    (tmp_path / "bare.conf").write_text("\n".join(line.removeprefix("spark.hadoop.") for line in lines))
    per_bucket = {f"bucket.{bucket.name}.{key}": value for key, value in entries.items()}
    arguments = {
        "conf": [READ, *conf(entries)],
        "properties file": [READ, "--properties-file=spark.conf"],
        "file without the prefix": [READ, "--properties-file=bare.conf"],
        "SET": ["".join(f"SET {line};" for line in lines) + READ],
        "SET without the prefix": ["".join(f"SET {line.removeprefix('spark.hadoop.')};" for line in lines) + READ],
        "per bucket": [READ, *conf(per_bucket | {"secret.key": "wrong", "bucket.other.endpoint": proxy.url})],
    }
    assert sql(*arguments[way], table, f"--profile={bucket.url}/profile.json") == RIGHT
    assert proxy.requests == []
    assert {scope(request) for request in second.requests} == {(OTHER_KEY, "eu-north-1")}
    profile = bucket.get("profile.json").decode()
    assert OTHER_SECRET not in profile and OTHER_KEY not in profile


def test_a_setting_holds_from_set_until_reset(sql, table, proxy):
    sets = "".join(f"SET spark.hadoop.fs.s3a.{key}={value};" for key, value in OTHER_USER.items())
    sql(f"{READ}; {sets} {READ}; RESET; {READ}", table)
    order = [scope(request)[0] for request in proxy.requests]
    assert (order[0], order[-1], set(order)) == (KEY, KEY, {KEY, OTHER_KEY})


def test_every_command_takes_the_settings(bucket, table, env, proxy, second, tmp_path):
    def run(*arguments, status=0):
        command = [BINARY, *arguments, *conf(OTHER_USER | {"endpoint": second.url})]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    bucket.put("q.sql", READ.encode())
    bucket.put("log", b"no event log\n")
    history = f"{bucket.url}/history"
    assert "7" in run("sql", f"--file={bucket.url}/q.sql", table, f"--history={history}", "--job=nightly")
    run("keys", f"{bucket.url}/t.csv", "--key=id", f"--report={bucket.url}/keys.html")
    run("salt", f"--file={bucket.url}/q.sql", table)
    assert "nightly" in run("history", history, f"--report={bucket.url}/run.html")
    assert "not a Spark event" in run("doctor", f"{bucket.url}/log", status=1)
    assert any(request.method == "GET" and request.key == "log" for request in second.requests)
    assert proxy.requests == []

    records = [key for key in bucket.keys() if key.endswith((".html", ".json"))]
    assert len(records) == 3
    assert not any(OTHER_SECRET.encode() in bucket.get(key) for key in records)


def test_executors_follow_each_drivers_settings(sql, table, bucket, env, proxy, second, tmp_path):
    with open(tmp_path / "log", "w") as log, running_cluster(tmp_path, 1, env=env, stdout=log, stderr=log) as cluster:
        copy = [READ, table, f"--cluster={cluster}", f"--output={bucket.url}/out", "--mode=append"]
        sql(*copy, *conf(OTHER_USER | {"endpoint": second.url}))
        assert (users(proxy), users(second)) == (set(), {OTHER_KEY})
        second.requests.clear()
        sql(*copy)
        assert (users(proxy), users(second)) == ({KEY}, set())
    assert sql(READ, f"--table=t={bucket.url}/out") == "id\n7\n7\n"
    assert OTHER_SECRET not in (tmp_path / "log").read_text()


def headers_sent(sql, proxy, *arguments):
    """The headers of the first request, which is refused."""
    proxy.hook = lambda request: refusal(403, "AccessDenied")
    message = sql("SELECT 1", "--data=s3://lake", *arguments, status=1)
    assert "hush" not in message
    return proxy.requests[0].headers


def test_a_session_token_and_the_payer_are_signed(sql, proxy):
    headers = headers_sent(sql, proxy, *conf(OTHER_USER | {"session.token": "hush", "requester.pays.enabled": "true"}))
    assert (headers["x-amz-security-token"], headers["x-amz-request-payer"]) == ("hush", "requester")
    assert "x-amz-request-payer;x-amz-security-token" in headers["authorization"]


@pytest.mark.parametrize("by_path, url", [("false", "http://lake.store.test/?"), ("true", "http://store.test/lake?")])
def test_the_bucket_is_in_the_host_or_the_path(sql, proxy, by_path, url):
    # Only the proxy is connected to, so the endpoint's name need not exist.
    through = {
        "proxy.host": "127.0.0.1",
        "proxy.port": proxy.server_port,
        "proxy.username": "u",
        "proxy.password": "hush",
    }
    headers = headers_sent(sql, proxy, *conf(through | {"endpoint": "http://store.test", "path.style.access": by_path}))
    assert proxy.requests[0].target.startswith(url)
    assert headers["proxy-authorization"] == "Basic " + base64.b64encode(b"u:hush").decode()


@pytest.mark.parametrize(
    "classes, user",
    [
        ("org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider", None),
        ("org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider", OTHER_KEY),
        ("com.amazonaws.auth.EnvironmentVariableCredentialsProvider", KEY),
        ("com.amazonaws.auth.DefaultAWSCredentialsProviderChain", KEY),
        ("com.amazonaws.auth.profile.ProfileCredentialsProvider, org.apache.AnonymousAWSCredentialsProvider", None),
    ],
)
def test_the_named_providers_are_asked_in_order(sql, s3_server, proxy, classes, user):
    Bucket(s3_server, PUBLIC).put("t.csv", b"id\n7\n")
    assert sql(READ, f"--table=t=s3://{PUBLIC}/t.csv", *conf(OTHER_USER | {PROVIDER: classes})) == RIGHT
    assert users(proxy) == {user}


def test_a_role_is_assumed(sql, proxy, second):
    granted = f"""<AssumeRoleResponse><AssumeRoleResult><Credentials>
        <AccessKeyId>{OTHER_KEY}</AccessKeyId><SecretAccessKey>{OTHER_SECRET}</SecretAccessKey>
        <SessionToken>hush</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
        </Credentials></AssumeRoleResult></AssumeRoleResponse>"""
    second.hook = lambda request: Response(200, body=granted.encode())
    role = {
        PROVIDER: "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider",
        "assumed.role.arn": "arn:aws:iam::123456789012:role/reader",
        "assumed.role.sts.endpoint": second.url,
    }
    assert headers_sent(sql, proxy, *conf(role))["x-amz-security-token"] == "hush"
    assert (users(second), users(proxy)) == ({KEY}, {OTHER_KEY})
    assert dict(parse_qsl(second.requests[0].body.decode()))["RoleArn"] == role["assumed.role.arn"]


def creations(proxy):
    """The requests that start an object."""
    found = [
        r for r in proxy.requests if "uploads" in r.query and r.method == "POST" or r.method == "PUT" and not r.query
    ]
    assert found
    return found


def test_a_customers_key_encrypts_what_is_written(sql, bucket, proxy):
    encrypted = conf({"encryption.algorithm": "SSE-C", "encryption.key": base64.b64encode(bytes(range(32))).decode()})
    sql("SELECT 7 AS id", f"--output={bucket.url}/t", *encrypted)
    assert all("x-amz-server-side-encryption-customer-key" in request.headers for request in creations(proxy))
    assert sql(READ, f"--table=t={bucket.url}/t", *encrypted) == RIGHT
    assert "400" in sql(READ, f"--table=t={bucket.url}/t", status=1)


@pytest.mark.parametrize(
    "entries, header, value",
    [
        ({"server-side-encryption-algorithm": "AES256"}, "x-amz-server-side-encryption", "AES256"),
        ({"encryption.algorithm": "SSE-KMS"}, "x-amz-server-side-encryption", "aws:kms"),
        (
            {"encryption.algorithm": "SSE-KMS", "encryption.key": "k"},
            "x-amz-server-side-encryption-aws-kms-key-id",
            "k",
        ),
        ({"acl.default": "BucketOwnerFullControl"}, "x-amz-acl", "bucket-owner-full-control"),
        ({"create.storage.class": "intelligent_tiering"}, "x-amz-storage-class", "INTELLIGENT_TIERING"),
    ],
)
def test_new_objects_get_what_the_settings_ask_for(sql, s3_server, proxy, entries, header, value):
    sent = []

    def hook(request):
        # The server has no key service. It takes unsigned writes in this bucket, so headers can be dropped.
        sent.append((request, request.headers.get(header)))
        request.headers = {
            name: text for name, text in request.headers.items() if not name.startswith(("x-amz", "auth"))
        }

    proxy.hook = hook
    sql("SELECT 7 AS id", f"--output={Bucket(s3_server, PUBLIC).url}/created", "--mode=overwrite", *conf(entries))
    assert {text for request, text in sent if request in creations(proxy)} == {value}


def test_objects_are_deleted_one_by_one_if_asked(sql, bucket, proxy):
    for value in [6, 7]:
        one_by_one = conf({"multiobjectdelete.enable": "false"})
        sql(f"SELECT {value} AS id", f"--output={bucket.url}/a b", "--mode=overwrite", *one_by_one)
    assert not any("delete" in request.query for request in proxy.requests)
    assert len([key for key in bucket.keys() if key.endswith(".parquet")]) == 1
    assert sql(READ, f"--table=t={bucket.url}/a b") == RIGHT


@pytest.mark.parametrize(
    "entries, cause",
    [
        ({"encryption.algorithm": "CSE-KMS"}, "encryption.algorithm must be"),
        ({"encryption.algorithm": "SSE-C"}, "encryption.key is needed"),
        ({PROVIDER: "com.acme.Vault"}, "names com.acme.Vault, which is not supported"),
        ({"bucket.lake.accesspoint.arn": "arn:x"}, "accesspoint.arn is not supported"),
        ({"committer.name": "partitioned", "committer.staging.conflict-mode": "replace"}, "must be append"),
        ({"secret.key": "hush"}, "access.key is needed"),
        ({"path.style.access": "yes"}, "must be true or false"),
        ({"connection.timeout": "soon"}, "must be a time"),
        ({"endpoint": "http://me:hush@127.0.0.1:1"}, "with no password"),
        ({"endpoint.region": "a.test/"}, "the name of a region"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_when_a_bucket_is_used(sql, proxy, entries, cause):
    assert sql("SELECT 7 AS id", *conf(entries)) == RIGHT
    message = sql("SELECT 1", "--data=s3://lake", *conf(entries), status=2)
    assert cause in message and "hush" not in message
    assert proxy.requests == []


@pytest.mark.parametrize("hint", ["header", "body", "only for the bucket"])
def test_a_bucket_in_another_region_is_followed(sql, bucket, proxy, hint):
    def hook(request):
        if scope(request)[1] == "ap-south-1":
            return None
        if hint == "body" and request.method != "HEAD":
            return Response(
                400, body=b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>ap-south-1</Region></Error>"
            )
        is_bucket = request.method == "HEAD" and not request.key
        headers = {"x-amz-bucket-region": "ap-south-1"} if hint == "header" or is_bucket else {}
        return refusal(301, "PermanentRedirect", headers)

    proxy.hook = hook
    sql("SELECT 7 AS id", f"--output={bucket.url}/t")
    assert scope(proxy.requests[0])[1] == "us-east-1"
    assert {scope(request)[1] for request in proxy.requests if request.method == "PUT"} == {"ap-south-1"}
    assert sql(READ, f"--table=t={bucket.url}/t") == RIGHT

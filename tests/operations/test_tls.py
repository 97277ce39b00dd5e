"""TLS for Connect and the page, and what is refused."""

import socket
import ssl
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest
from product import free_port, unskew
from watched import SKEW, eventually, skewed_join, started


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory, authority):
    with started(tmp_path_factory.mktemp("scheduler"), "scheduler", *authority.flags()) as scheduler:
        yield f"127.0.0.1:{scheduler.port}"


def test_pyspark_and_the_page_reach_a_cluster_through_tls(authority, scheduler, tmp_path, monkeypatch):
    monkeypatch.setenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", str(authority.ca))
    https = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=authority.ca)))
    executor_flags = [f"--scheduler=https://{scheduler}", "--advertise=localhost", *authority.flags("localhost")]
    serve_flags = [f"--cluster=https://{scheduler}", "--token=sesame", *SKEW, *authority.flags()]
    with (
        started(tmp_path, "executor", *executor_flags) as executor,
        started(tmp_path, "serve", *serve_flags) as server,
        # A client that never starts its handshake holds up no other.
        socket.create_connection(("127.0.0.1", server.port)),
    ):
        assert server.attempt(skewed_join("acme"), "SELECT 1 / 0", url_options=";use_ssl=true;token=sesame") == [
            "DIVIDE_BY_ZERO"
        ]
        url = f"https://127.0.0.1:{server.page_port}"
        page = https.open(Request(url, headers={"Authorization": "Bearer sesame"})).read().decode()
        assert "acme" in page and f"localhost:{executor.port}" in page
        with pytest.raises(HTTPError, match="401"):
            https.open(url)
        for port in [server.port, server.page_port]:
            with socket.create_connection(("127.0.0.1", port)) as clear:
                clear.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
                assert clear.recv(1) == b"\x15", "anything but a TLS alert"


def test_an_executor_rejoins_a_scheduler_that_is_started_again(authority, tmp_path):
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    with started(tmp_path, "scheduler", *authority.flags(), port=port) as first:
        with started(tmp_path, "executor", f"--scheduler={url}", *authority.flags()) as executor:
            eventually(lambda: "joined the scheduler" in executor.log.read_text())
            first.process.kill()
            first.process.wait()
            with started(tmp_path, "scheduler", *authority.flags(), port=port) as second:
                eventually(lambda: "executor joined" in second.log.read_text())
                done = unskew("sql", f"--cluster={url}", *authority.flags(), "SELECT sum(id) FROM range(100)")
                assert "4950" in done.stdout


@pytest.mark.parametrize("command", ["scheduler", "executor"])
def test_a_port_beyond_loopback_needs_tls_or_the_flag(command):
    # No port can be opened under this number, which the server finds out only once it may try.
    refusal = unskew(command, "--bind=0.0.0.0:0", status=2).stderr
    assert "--tls-cert" in refusal and "--trusted-network" in refusal
    allowed = unskew(command, "--bind=0.0.0.0:0", "--trusted-network", status=2).stderr
    assert "no authentication" in allowed and "no usable port" in allowed


def test_each_mismatch_is_named(authority, other_authority, scheduler, tmp_path):
    def driver(url, *flags, status=1):
        return unskew("sql", "SELECT sum(id) FROM range(9)", f"--cluster={url}", *flags, status=status).stderr

    def executor(*flags, status):
        bind = f"--bind=127.0.0.1:{free_port()}"
        return unskew("executor", f"--scheduler=http://{scheduler}", bind, *flags, status=status).stderr

    assert "give --tls-cert" in driver(f"http://{scheduler}")
    assert "give --tls-cert" in executor(status=1)
    assert "needs --tls-cert" in driver(f"https://{scheduler}", status=2)
    assert "needs --tls-ca" in driver(f"http://{scheduler}", *authority.flags()[:2], status=2)
    assert "invalid peer certificate" in driver(f"http://{scheduler}", *other_authority.flags())
    assert "must trust" in driver(f"http://{scheduler}", *other_authority.flags()[:2], authority.flags()[2])
    assert "not valid for name" in driver(f"http://{scheduler}".replace("127.0.0.1", "localhost"), *authority.flags())
    assert "as that of 127.0.0.1" in executor(*authority.flags("localhost"), status=2)
    with started(tmp_path, "scheduler") as clear:
        assert "must run with TLS" in driver(f"http://127.0.0.1:{clear.port}", *authority.flags())


def test_an_unusable_file_is_named_and_not_quoted(authority, other_authority):
    certificate, key = authority.pair("127.0.0.1")
    cases = [
        (certificate, key, None, "needs --tls-ca"),
        ("missing.pem", key, authority.ca, "missing.pem: No such file"),
        (key, key, authority.ca, f"{key}: expected a certificate"),
        (certificate, certificate, authority.ca, f"{certificate}: expected a private key"),
        (certificate, authority.pair("localhost")[1], authority.ca, "this is not the key of"),
        (certificate, key, key, f"{key}: expected a certificate"),
        (certificate, key, other_authority.ca, "the cluster would refuse the certificate"),
    ]
    for certificate, key, ca, cause in cases:
        flags = [f"--tls-cert={certificate}", f"--tls-key={key}", *([f"--tls-ca={ca}"] if ca else [])]
        said = unskew("scheduler", "--bind=127.0.0.1:0", *flags, status=2).stderr
        assert cause in said and "BEGIN" not in said

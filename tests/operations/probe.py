"""Usage: probe.py HOST PORT [CERTIFICATE KEY]. Prints the ways of asking to which the port gives an answer."""

import socket
import ssl
import sys
from contextlib import suppress

REQUESTS = {"http/1.1": b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", "h2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"}
TLS_ALERT = b"\x15\x03"


def answer(protocol, version):
    connection = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=60)
    with suppress(ssl.SSLError, ConnectionError):
        if version:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
            context.maximum_version = version
            context.set_alpn_protocols([protocol])
            if sys.argv[3:]:
                context.load_cert_chain(*sys.argv[3:])
            connection = context.wrap_socket(connection)
        connection.sendall(REQUESTS[protocol])
        return connection.recv(100)
    return b""


for protocol in REQUESTS:
    for version in [None, ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]:
        if (received := answer(protocol, version)) and not received.startswith(TLS_ALERT):
            print(f"{protocol}:{'tls' if version else 'clear'}")

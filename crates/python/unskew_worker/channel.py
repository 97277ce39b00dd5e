"""Messages to and from the server: two lengths, a header in JSON, and a body. `message.rs` lists them."""

import json
import os
import socket
import struct
import threading
from typing import Any

Header = dict[str, Any]
LENGTHS = struct.Struct("<QQ")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self.connection = connection
        self.reader = connection.makefile("rb")
        # A function may read its input on one thread while it gives results on another.
        self.sending = threading.Lock()

    def receive(self) -> tuple[Header, bytes]:
        header_bytes, body_bytes = LENGTHS.unpack(self.read(LENGTHS.size))
        return json.loads(self.read(header_bytes)), self.read(body_bytes)

    def read(self, count: int) -> bytes:
        data = self.reader.read(count)
        if len(data) < count:
            os._exit(0)
        return data

    def send(self, header: Header, body: Any = b"") -> None:
        text = json.dumps(header).encode()
        with self.sending:
            self.connection.sendall(b"".join([LENGTHS.pack(len(text), len(body)), text, body]))

"""Answers the server's requests. Only the standard library is imported before the environment has been checked."""

import faulthandler
import os
import socket
import sys
import traceback

from . import environment
from .channel import Channel, Header

PACKAGE = os.path.dirname(__file__)


def serve(connection: socket.socket) -> None:
    faulthandler.enable()
    channel = Channel(connection)
    worker = os.getpid()
    while True:
        request, body = channel.receive()
        try:
            reply, data = answer(channel, request, body)
        except environment.Unfit as error:
            reply, data = {"kind": "failed", "message": str(error)}, b""
        except BaseException as error:
            reply, data = {"kind": "failed", "message": described(error)}, b""
        # A function that forks and returns twice must not answer twice.
        if os.getpid() != worker:
            os._exit(0)
        flush_output()
        channel.send(reply, data)


def answer(channel: Channel, request: Header, body: bytes) -> tuple[Header, object]:
    if request["kind"] == "load":
        environment.prepare(request["python_versions"], request["needs_pandas"])
    from . import requests

    return requests.answer(channel, request, body)


def flush_output() -> None:
    """The worker is killed rather than asked to exit, which would lose what is still buffered."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None and not stream.closed:
            try:
                stream.flush()
            except OSError:
                continue


def described(error: BaseException) -> str:
    """The traceback without the worker's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(PACKAGE)]
    return "".join(report.format()).encode(errors="backslashreplace").decode()

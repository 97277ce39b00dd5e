"""What the server can ask for."""

from collections.abc import Iterator

import pyarrow as pa

from . import groups, rows, tables
from .call import Call, Input
from .channel import Channel, Header
from .task import enter_task

DONE = ({"kind": "done"}, b"")
STREAMS = {
    "rows": rows.iterate,
    "map": rows.map_batches,
    "group_map": groups.map_groups,
    "cogroup": groups.map_cogroups,
    "aggregate": groups.aggregate,
    "window": groups.window,
    "lateral": tables.lateral,
    "table": tables.table,
}

loaded: dict[str, Call] = {}


class Stopped(BaseException):
    """The query needs no more rows. A function's `except Exception` lets it pass."""


def answer(channel: Channel, request: Header, body: bytes) -> tuple[Header, object]:
    if request["kind"] == "load":
        for stale in request["forget"]:
            loaded.pop(stale, None)
        loaded[request["call"]] = Call(request, body)
        return DONE
    call = loaded[request["call"]]
    if request["kind"] == "analyze":
        return tables.analyze(call, decoded(body), request["arguments"])
    enter_task(request["task"], call.mode.get("is_barrier", False))
    if request["kind"] == "apply":
        return {"kind": "rows"}, encoded(rows.apply(call, decoded(body)))
    given = inputs(channel)
    try:
        for batch in STREAMS[call.mode["kind"]](call, given):
            channel.send({"kind": "rows"}, encoded(batch))
    except Stopped:
        pass
    return DONE


def inputs(channel: Channel) -> Iterator[Input]:
    while True:
        channel.send({"kind": "more"})
        message, body = channel.receive()
        if message["kind"] == "stop":
            raise Stopped
        if message["kind"] == "end":
            return
        yield Input(decoded(body), message["group_starts"])


def decoded(body: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(body).read_next_batch()


def encoded(batch: pa.RecordBatch) -> object:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()

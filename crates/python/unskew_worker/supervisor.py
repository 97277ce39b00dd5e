"""Ends the worker when the server does, whatever the worker is doing.

The server passes two sockets: the channel as stdin, and a lifeline as stdout. This process forks the worker, and then
only waits for it or the lifeline to close. A thread of the worker would not do, because a function can keep the
interpreter's lock for ever.
"""

import contextlib
import os
import signal
import socket
import threading

from .serve import serve


def main() -> None:
    channel = os.dup(0)
    lifeline = os.dup(1)
    # Whatever a function prints goes to the server's log, and it has nothing to read.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    worker = os.fork()
    if worker == 0:
        os.close(lifeline)
        serve(socket.socket(fileno=channel))
        os._exit(0)
    os.close(channel)
    threading.Thread(target=kill_on_close, args=(lifeline, worker), daemon=True).start()
    status = os.waitpid(worker, 0)[1]
    with contextlib.suppress(OSError):
        os.write(lifeline, f"\n{fate(status)}".encode())
    # The group also holds the processes that functions have started.
    os.killpg(0, signal.SIGKILL)


def kill_on_close(lifeline: int, worker: int) -> None:
    with contextlib.suppress(OSError):
        os.read(lifeline, 1)
    os.kill(worker, signal.SIGKILL)


def fate(status: int) -> str:
    if os.WIFSIGNALED(status):
        return f"was ended by signal {os.WTERMSIG(status)} ({signal.strsignal(os.WTERMSIG(status))})"
    return f"exited with status {os.WEXITSTATUS(status)}"

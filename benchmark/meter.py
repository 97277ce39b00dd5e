"""Runs a command, and prints its seconds and peak MiB as a last line: `meter.py MOST_SECONDS COMMAND...`.

A process inherits its parent's peak memory, so the parent has to be as small as this.
"""

import resource
import signal
import subprocess
import sys
import time

started = time.perf_counter()
with subprocess.Popen(sys.argv[2:]) as process:
    signal.signal(signal.SIGALRM, lambda *_: process.kill())
    signal.setitimer(signal.ITIMER_REAL, min(float(sys.argv[1]), 1e7))
    status = process.wait()
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\n{time.perf_counter() - started} {peak >> (20 if sys.platform == 'darwin' else 10)}", end="")
sys.exit(status)

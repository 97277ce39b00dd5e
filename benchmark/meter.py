"""Runs a command, and prints its seconds and peak MiB as a last line.

A process inherits its parent's peak memory, so the parent has to be as small as this.
"""

import resource
import subprocess
import sys
import time

started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\n{time.perf_counter() - started} {peak >> (20 if sys.platform == 'darwin' else 10)}", end="")
sys.exit(status)

"""Measures one of the commands in a process of its own, which this file is the script of."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import harness


def cost(tool: str, *arguments: object, threads: int = 1) -> tuple[float, float]:
    """The seconds and the peak MiB of `tilewright-<tool>`, Python and its imports included."""
    environment = os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
    }
    start = harness.clock()
    call = [sys.executable, __file__, tool, *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return harness.clock() - start, int(done.stdout.split()[-1]) / 1024


if __name__ == "__main__":
    # The installed command's own entry point, which also tunes Python's garbage collector.
    status = getattr(import_module("tilewright.tools.launch"), sys.argv.pop(1))()
    # On Linux. `getrusage` would count the peak of the process that started this one.
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    sys.exit(status)

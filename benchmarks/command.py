"""Running the natac command as a user does, and watching what it costs."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil


def command_line(*args):
    return [sys.executable, "-m", "natac", *map(str, args), "--json"]


def natac(*args):
    done = subprocess.run(command_line(*args), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return json.loads(done.stdout)


def measured(*args):
    """The result, the wall time, and the memory of all its processes in MB, twice a second."""
    memory = []
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = psutil.Popen(command_line(*args), stdout=output, stderr=subprocess.DEVNULL)
        while True:
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
                break
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                memory.append(sum(member.memory_info().rss for member in family) / 1e6)
        seconds = time.perf_counter() - began
        output.seek(0)
        return json.load(output), seconds, memory

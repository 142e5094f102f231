"""Running the natac command as a user does, and watching what it costs."""

import json
import signal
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


def trained(run, *args):
    """Train on one core, or go on with the run if it was begun."""
    if (run / "run.json").exists():
        return natac("resume", run, "--workers", 1)
    return natac("train", *args, "--workers", 1, "--out", run)


def paused(family, work):
    """Returns how long the pause was."""

    def send(number):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)

    began = time.perf_counter()
    send(signal.SIGSTOP)
    work()
    send(signal.SIGCONT)
    return time.perf_counter() - began


def measured(*args, in_pauses=None):
    """The result, the wall time, and the memory of all its processes in MB, twice a second.

    With `in_pauses`, the command is stopped for it every two seconds, and so is the clock.
    """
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
                if in_pauses and len(memory) % 4 == 0:
                    began += paused(family, in_pauses)
        seconds = time.perf_counter() - began
        output.seek(0)
        return json.load(output), seconds, memory

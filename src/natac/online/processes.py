"""An object that lives in another process, or in this one, behind `send` and `receive`.

A plain subprocess, because `fork` hangs JAX, `spawn` reruns an unguarded script, and the pools
that avoid both leave helper processes running after the work is done.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import cloudpickle

from natac.errors import NatacError, SimulatorError

ONE_CPU_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
}


class WorkerLost(Exception):
    """The machine or process is gone, and another may take its place."""


class Host(Protocol):
    def send(self, method: str, *args: Any) -> None: ...
    def receive(self) -> Any: ...
    def close(self) -> None: ...


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ThisProcess:
    def __init__(self, build: Callable[[], Any]) -> None:
        self._object = build()

    def send(self, method: str, *args: Any) -> None:
        self._call = method, args

    def receive(self) -> Any:
        method, args = self._call
        return getattr(self._object, method)(*args)

    def close(self) -> None:
        self._object.close()


class ChildProcess:
    def __init__(self, build: Callable[[], Any]) -> None:
        try:
            self._unsent = [cloudpickle.dumps(build)]
        except (pickle.PicklingError, TypeError) as error:
            raise NatacError(
                f"The environment's factory can't be sent to a worker ({error}): "
                "let it open files and connections itself, or use --workers 1."
            ) from error
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_CPU_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent, which saves and then stops us.
        )

    def send(self, method: str, *args: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` reports the death.
            self._process.stdin.writelines([*self._unsent, pickle.dumps((method, args))])
            self._process.stdin.flush()
        self._unsent = []

    def receive(self) -> Any:
        assert self._process.stdout
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise SimulatorError(
                f"A worker died with exit status {self._process.wait()}, so the environment "
                "crashed or the system killed it: rerun with --workers 1 to debug it."
            ) from None
        if isinstance(reply, NatacError):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdout.close()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _serve(parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the environment prints must not mix with the replies.
    served = None
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        build = pickle.load(requests)
        while True:
            method, args = pickle.load(requests)
            try:
                served = served or build()
                reply = getattr(served, method)(*args)
            except NatacError as error:
                reply = error
            replies.write(pickle.dumps(reply))
            replies.flush()
    if served:
        served.close()
    sys.stdout.flush()
    os._exit(0)  # Skips a last flush into a pipe that the parent has closed.


if __name__ == "__main__":
    _serve(int(sys.argv[1]))

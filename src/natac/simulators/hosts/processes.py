"""An object that lives in another process, or in this one, behind `send` and `receive`.

A plain subprocess, because `fork` hangs JAX, `spawn` reruns an unguarded script, and the pools
that avoid both leave helper processes running after the work is done.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, NamedTuple, Protocol

from natac.errors import NatacError, SimulatorError, relay
from natac.simulators.hosts.factory import PackedFactory

ONE_CPU_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
}
CLOSING_SECONDS = 2
# Ctrl-C is for the parent, which saves and then stops its children.
OWN_PROCESS_GROUP: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    OWN_PROCESS_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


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


class Reply(NamedTuple):
    outcome: Any
    notes: list[str]

    def unwrap(self) -> Any:
        """As if the call had been made here."""
        for note in self.notes:
            relay(note)
        if isinstance(self.outcome, NatacError):
            raise self.outcome
        return self.outcome


class Server:
    """The far end of a host. It builds its object for the first call."""

    def __init__(self, factory: PackedFactory) -> None:
        self._factory, self._object = factory, None
        self._notes: list[str] = []
        warnings.showwarning = lambda message, *_, **__: self._notes.append(str(message))

    def call(self, method: str, args: tuple[Any, ...]) -> Reply:
        self._notes = []
        try:
            self._object = self._object or self._factory.open()
            return Reply(getattr(self._object, method)(*args), self._notes)
        except NatacError as error:
            return Reply(error, self._notes)

    def close(self) -> None:
        if self._object:
            self._object.close()


class ChildProcess:
    """It lives as long as its input is open. Its parent's id would not do: on Windows that is a
    launcher's, and never changes."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._unsent = [pickle.dumps(PackedFactory(build))]
        folders = os.pathsep.join(folder for folder in sys.path if isinstance(folder, str))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", *sys.argv[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_CPU_THREAD | {"PYTHONPATH": folders},
            **OWN_PROCESS_GROUP,
        )

    def send(self, method: str, *args: Any) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `receive` reports the death.
            for message in (*self._unsent, pickle.dumps((method, args))):
                pickle.dump(message, self._process.stdin)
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
        return reply.unwrap()

    def stop(self) -> None:
        """Interrupt its work. Any thread may call this."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        assert self._process.stdout
        self.stop()
        self._process.stdout.close()
        try:
            self._process.wait(CLOSING_SECONDS + 1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever the environment reads or prints must not mix with the messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    server = None
    with suppress(KeyboardInterrupt):
        threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        server = Server(pickle.loads(inbox.get()))
        while True:
            reply = server.call(*pickle.loads(inbox.get()))
            with suppress(OSError):
                pickle.dump(reply, replies)
                replies.flush()
    if server:
        server.close()
    sys.stdout.flush()
    os._exit(0)  # Skips a last flush into a pipe that the parent has closed.


def _listen(requests: IO[bytes], inbox: SimpleQueue[bytes]) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    _thread.interrupt_main()
    inbox.put(b"")  # Wakes the main thread, to meet that interrupt.
    time.sleep(CLOSING_SECONDS)
    os._exit(1)

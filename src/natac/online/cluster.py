"""Rollout workers as Ray actors."""

import ipaddress
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from natac.errors import NatacError, import_extra
from natac.online.processes import ONE_CPU_THREAD, WorkerLost


class Cluster:
    def __init__(self, ray: Any) -> None:
        self.ray = ray
        self.cores = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        self._free_cores = self.cores
        self._actor_class = ray.remote(_Server)

    def host(self, build: Callable[[], Any]) -> "RayActor":
        # Past the free cores a worker reserves none, since Ray would let it wait for ever.
        self._free_cores = min(self._free_cores, self.ray.available_resources().get("CPU", 0)) - 1
        options = {"num_cpus": int(self._free_cores >= 0), "scheduling_strategy": "SPREAD"}
        actor = self._actor_class.options(**options).remote(cloudpickle.dumps(build), sys.path[0])
        return RayActor(self.ray, actor)


class RayActor:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    def send(self, method: str, *args: Any) -> None:
        self._pending = self._actor.call.remote(method, args)

    def receive(self) -> Any:
        try:
            reply = self._ray.get(self._pending)
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(str(error).strip().splitlines()[-1]) from None
        if isinstance(reply, NatacError):
            raise reply
        return reply

    def close(self) -> None:
        self._ray.wait([self._actor.call.remote("close", ())], timeout=2)
        self._ray.kill(self._actor)


class _Server:
    def __init__(self, build: bytes, folder: str) -> None:
        os.environ.update(ONE_CPU_THREAD)
        sys.path.insert(0, folder)
        self._build, self._served = build, None

    def call(self, method: str, args: tuple[Any, ...]) -> Any:
        try:
            self._served = self._served or cloudpickle.loads(self._build)()
            return getattr(self._served, method)(*args)
        except ImportError as error:
            return NatacError(f"A Ray node can't load the environment ({error}): install it there.")
        except NatacError as error:
            return error


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Join a running cluster. A connection that the user's program already has is left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # It would upload this folder.
    host, port = _host_and_port(address)
    if _is_loopback(host):  # Or Ray finds its own address by the route to a public one.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield Cluster(ray)
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if host:  # Ray itself would retry for minutes.
            socket.create_connection((host, port), timeout=10).close()
        ray.init(address=address, logging_level="error")
    except OSError as error:
        raise NatacError(
            f"No Ray cluster answers at {address} ({error}): start one with `ray start --head`."
        ) from error
    except ray.exceptions.RayError as error:
        raise NatacError(f"Can't join the Ray cluster at {address}: {error}") from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


def _host_and_port(address: str) -> tuple[str, int]:
    if address == "auto":
        return "", 0
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise NatacError(f"Can't read --ray {address}: give the head node's HOST:PORT, or auto.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

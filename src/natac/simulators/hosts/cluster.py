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

from natac.errors import NatacError, import_extra, typed
from natac.simulators.hosts.factory import PackedFactory
from natac.simulators.hosts.processes import ONE_CPU_THREAD, Server, WorkerLost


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
        actor = self._actor_class.options(**options).remote(PackedFactory(build), str(sys.path[0]))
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
        return reply.unwrap()

    def close(self) -> None:
        self._ray.wait([self._actor.close.remote()], timeout=2)
        self._ray.kill(self._actor)


class _Server(Server):
    def __init__(self, factory: PackedFactory, folder: str) -> None:
        os.environ.update(ONE_CPU_THREAD)
        sys.path.insert(0, folder)
        super().__init__(factory)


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
    except OSError as error:
        raise NatacError(
            f"No Ray cluster answers at {address} ({error}): start one with `ray start --head`."
        ) from error
    try:
        ray.init(address=address, logging_level="error")
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise NatacError(_why_not_joined(address, error)) from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


def _why_not_joined(address: str, error: Exception) -> str:
    """Ray reports most causes as one ConnectionError, with the real one chained to it."""
    said = " ".join(f"{error} {error.__cause__ or ''}".split()).rstrip(".")
    if "Version mismatch" in said:
        cure = "install the cluster's versions of Ray and Python here"
    elif "AuthenticationError" in type(error).__name__ or "token" in said.lower():
        cure = "set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN to the cluster's"
    elif "://" in address:
        cure = "run natac on a node of the cluster, and give the head's HOST:PORT without ray://"
    elif address == "auto":
        cure = "start one with `ray start --head`, or give the head's HOST:PORT"
    elif "node info" in said.lower():
        said = "it answers, but this machine is not one of its nodes"
        cure = f"first run `ray start {typed('--address', address)} --num-cpus 0` here"
    else:
        cure = "check that this is the head's port, and that this machine is one of its nodes"
    return f"Can't join the Ray cluster at {address} ({said}): {cure}."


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

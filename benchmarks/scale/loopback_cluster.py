"""A two-node Ray cluster that contacts nothing beyond this machine."""

import os
import secrets
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# Ray would swap 127.0.0.1 for its own address, which it finds by the route to a public one.
HEAD, SECOND, PORT = "127.0.0.2", "127.0.0.3", 6399
ADDRESS = f"{HEAD}:{PORT}"


def isolated(*command):
    """A command line that runs in a network namespace with nothing but loopback (Linux)."""
    bring_up = 'ip link set lo up && exec "$@"'
    return ["unshare", "--map-root-user", "--net", "sh", "-c", bring_up, "-", *map(str, command)]


@contextmanager
def cluster(cores_per_node):
    if any(state.isup for name, state in psutil.net_if_stats().items() if name != "lo"):
        raise RuntimeError("Start this cluster only in a command made by `isolated`.")
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # For the nodes, and for whoever joins.
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder:
        # Without this file, Ray asks three clouds' metadata servers where it is running.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        quiet = {
            "HOME": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
        }
        start = [Path(sys.executable).with_name("ray"), "start", "--block"]
        start += [f"--num-cpus={cores_per_node}", "--object-store-memory=100000000"]
        head = [f"--node-ip-address={HEAD}", "--head", f"--port={PORT}"]
        head += ["--include-dashboard=false", "--no-monitor", f"--temp-dir={folder}"]
        nodes = []
        try:
            for role in (head, [f"--node-ip-address={SECOND}", f"--address={ADDRESS}"]):
                log = Path(folder, f"node{len(nodes)}.log")
                with log.open("w") as output:
                    options = {"stdout": output, "stderr": output, "env": os.environ | quiet}
                    nodes.append(psutil.Popen(start + role, **options))
                while "Ray runtime started" not in log.read_text():
                    if nodes[-1].poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.1)
            yield nodes
        finally:
            living = [node for node in nodes if node.poll() is None]
            family = [x for node in living for x in (node, *node.children(recursive=True))]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(family, timeout=2)


def rollout_workers(node):
    found = []
    for process in node.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "_Server" in "".join(process.cmdline()[:1]):
                found.append(process)
    return found

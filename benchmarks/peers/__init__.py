"""The peers, each in a virtual environment of its own. This folder's scripts run in those."""

import json
import os
import subprocess
import threading
import time
import venv
from functools import cache
from importlib.metadata import version
from pathlib import Path

HOME = Path("runs/peers")
TORCH = "torch==2.13.0"
SIMULATORS = [f"gymnasium[mujoco]=={version('gymnasium')}", f"mujoco=={version('mujoco')}"]
PACKAGES = {
    "sb3": [TORCH, "stable-baselines3==2.9.2", "sb3-contrib==2.9.2", *SIMULATORS],
    "sbx": [TORCH, "sbx-rl==0.28.0", *SIMULATORS],
    "d3rlpy": [TORCH, "d3rlpy==2.8.1"],
    "econml": ["econml==0.17.1"],
}
INSTALLING = threading.Lock()


@cache
def installed(library):
    python = HOME / library / "bin" / "python"
    if not python.exists():
        venv.create(HOME / library, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[library]], check=True)
    return python


def run(library, script, **request):
    """The script's result, and the seconds that its whole process took."""
    with INSTALLING:
        command = [installed(library), Path(__file__).parent / script]
    warm_cache = {
        "JAX_COMPILATION_CACHE_DIR": str(HOME / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    launched = time.time()
    request = json.dumps(request | {"launched": launched})
    printed = subprocess.check_output([*command, request], env=os.environ | warm_cache)
    return json.loads(printed.splitlines()[-1]), time.time() - launched


def pace(early, late):
    """The straight line through two points of a timed run."""
    rate = (late["steps"] - early["steps"]) / (late["seconds"] - early["seconds"])
    return {"start_seconds": early["seconds"] - early["steps"] / rate, "steps_per_second": rate}

"""The peers, each in a virtual environment of its own. This folder's scripts run in those."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import venv
from functools import cache
from importlib.metadata import version
from pathlib import Path

HOME = Path("runs/peers")
PROJECT = Path(__file__).parents[2]
TORCH = "torch==2.13.0"
SIMULATORS = [f"gymnasium[mujoco]=={version('gymnasium')}", f"mujoco=={version('mujoco')}"]
PACKAGES = {
    "sb3": [TORCH, "stable-baselines3==2.9.2", "sb3-contrib==2.9.2", *SIMULATORS],
    "sbx": [TORCH, "sbx-rl==0.28.0", "stable-baselines3==2.9.2", *SIMULATORS],
    "rejax": [
        "rejax==0.1.3",
        "gymnax==1.1.0",
        f"jax=={version('jax')}",
        "-e",
        f"{PROJECT}[mujoco]",
    ],
    "d3rlpy": [TORCH, "d3rlpy==2.8.1", SIMULATORS[1], "imageio"],
    "sb3-teams": [TORCH, "stable-baselines3==2.9.2", "supersuit", "mpe2"],
    "econml": ["econml==0.17.1"],
}
SUITE = [
    "gymnasium[box2d]",
    "shimmy",
    "dm_control",
    "minigrid",
    "gymnasium-robotics",
    "highway-env",
]
PACKAGES["sbx-suite"] = PACKAGES["sbx"] + SUITE
INSTALLING = threading.Lock()


@cache
def installed(library):
    python = HOME / library / "bin" / "python"
    if not python.exists():
        venv.create(HOME / library, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[library]], check=True)
    return python


def run(library, script, cold=False, **request):
    """The script's result, and the seconds that its whole process took. No library is natac's own
    environment. A `cold` run compiles everything."""
    with INSTALLING:
        python = installed(library) if library else sys.executable
    with tempfile.TemporaryDirectory() as empty:
        cache = {
            "JAX_COMPILATION_CACHE_DIR": empty if cold else str(HOME / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        launched = time.time()
        command = [
            python,
            Path(__file__).parent / script,
            json.dumps(request | {"launched": launched}),
        ]
        printed = subprocess.check_output(
            command, env=os.environ | cache | {"PYTHONPATH": str(PROJECT)}
        )
    return json.loads(printed.splitlines()[-1]), time.time() - launched


def pace(early, late):
    """The straight line through two points of a timed run."""
    rate = (late["steps"] - early["steps"]) / (late["seconds"] - early["seconds"])
    return {"start_seconds": early["seconds"] - early["steps"] / rate, "steps_per_second": rate}

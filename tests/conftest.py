import gc
import os
import tempfile

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# What the tests train with must not become trusted by whoever runs them.
STATE = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = STATE.name
# The tests run side by side, where more threads would only wait for each other.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
# Their updates are run only a few times, and these compile five times as fast.
QUICK = (
    "backend_optimization_level=0 cpu_use_fusion_emitters=false cpu_parallel_codegen_split_count=1"
)
os.environ["XLA_FLAGS"] = " ".join(f"--xla_{flag}" for flag in QUICK.split())
gc.set_threshold(50_000)  # Tracing makes many objects, and few cycles.


def pytest_addoption(parser):
    parser.addoption("--whole-grid", action="store_true", help="every combination of parts")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def without_drawing(request, monkeypatch):
    """A learning curve takes longer to draw than most of these runs take to train."""
    if request.path.parent.name in ("online", "simulators", "runs", "policies"):
        monkeypatch.setattr("natac.training.session.Training._draw_curve", lambda *_: None)

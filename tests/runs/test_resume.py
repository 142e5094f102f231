import errno
import json
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from numpy.testing import assert_array_equal

import natac
from natac.runs.metrics import read_metrics
from natac.training import session as training

from support import ENVIRONMENT, SMALL, SMALL_FLAGS, command_line

STEPS = 20_000


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return natac.train("support:Drift-v0", steps=STEPS, out=tmp_path_factory.mktemp("run"), **SMALL)


def assert_resumes_to(unbroken):
    resumed = natac.resume("run", workers=1)
    assert_array_equal(resumed.policy.weights, unbroken.policy.weights)
    assert resumed.result["return_mean"] == unbroken.result["return_mean"]
    expected, found = read_metrics(unbroken.path), read_metrics(resumed.path)
    for name in expected:
        if "seconds" not in name:
            assert_array_equal(found[name], expected[name])


def start_and_wait_for(rows):
    line = command_line("train", "support:Drift-v0", "--steps", STEPS, "--out", "run", *SMALL_FLAGS)
    process = psutil.Popen(
        [*line, "--workers", "2"], env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
    )
    awaited = Path("run/metrics.csv" if rows else "run/run.json")
    while not awaited.exists() or awaited.read_text().count("\n") <= rows:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


@pytest.mark.parametrize("rows", [0, 10])
def test_after_kill_9(rows, unbroken):
    process = start_and_wait_for(rows)
    process.suspend()
    with pytest.raises(natac.NatacError, match="Another process"):
        natac.resume("run")
    process.kill()
    process.communicate(timeout=60)  # The workers share this pipe, so it closes with the last.
    assert_resumes_to(unbroken)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_after_an_interrupt(sent, unbroken):
    process = start_and_wait_for(10)
    process.send_signal(sent)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "The latest policy is in run" in said
    assert "Traceback" not in said
    assert natac.load("run").policy.normaliser.seen >= 9 * 200
    assert_resumes_to(unbroken)


def test_after_a_full_disk(unbroken, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(natac.NatacError, match="No space left"):
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)

        def fill_disk(row):
            if row["iteration"] == 7:
                patch.setattr(Path, "write_bytes", write_half)

        natac.train("Drift-v0", steps=STEPS, out="run", callback=fill_disk, **SMALL)
    with Path("run/metrics.csv").open("a") as file:
        file.write("9,18")
    assert_resumes_to(unbroken)


def test_after_a_callback_stopped_it(unbroken):
    run = natac.train(
        "Drift-v0", steps=STEPS, out="run", callback=lambda x: x["steps"] < 600, **SMALL
    )
    assert run.result["steps"] == 600
    assert_resumes_to(unbroken)


def test_a_finished_run_gives_its_result_and_can_be_extended():
    run = natac.train("Drift-v0", steps=400, **SMALL)
    assert natac.resume(run.path).result == run.result
    assert natac.resume(run.path, steps="1k", workers=1).result["steps"] == 1000
    assert read_metrics(run.path)["iteration"].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(natac.NatacError, match="at least 1,000"):
        natac.resume(run.path, steps=600)


def test_an_environment_that_does_not_repeat_is_reset_with_a_warning():
    options = {"env_kwargs": {"fault": "unseeded"}, "stagger": False, **SMALL}
    run = natac.train("Drift-v0", steps=200, **options)
    with pytest.warns(natac.NatacWarning, match="4 of 4 environments did not repeat"):
        natac.resume(run.path, steps=400, workers=1)


def test_mujoco_comes_back_in_the_middle_of_an_episode():
    options = {"steps": 1000, **SMALL}
    whole = natac.train("Swimmer-v5", env_kwargs={"max_episode_steps": 130}, **options)
    part = natac.train(
        "Swimmer-v5",
        env_kwargs={"max_episode_steps": 130},
        callback=lambda x: x["iteration"] < 3,
        **options,
    )
    assert_array_equal(natac.resume(part.path, workers=1).policy.weights, whole.policy.weights)


def test_nothing_is_overwritten_unasked():
    run = natac.train("Drift-v0", steps=200, out="run", **SMALL)
    Path("notes").mkdir()
    for folder in ("run", "notes"):
        Path(folder, "mine.txt").write_text("keep")
    with pytest.raises(natac.NatacError, match="--overwrite"):
        natac.train("Drift-v0", out="run")
    with pytest.raises(natac.NatacError, match="something other than a run"):
        natac.train("Drift-v0", out="notes", overwrite=True)
    with pytest.raises(natac.NatacError, match="Can't make"):
        natac.train("Drifting-v0", out="run", overwrite=True)
    assert natac.load("run").result == run.result
    assert (
        natac.train("Drift-v0", steps=400, out="run", overwrite=True, **SMALL).result["steps"]
        == 400
    )
    assert Path("run/mine.txt").read_text() == "keep"


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda data: data[:50], "damaged"),
        (
            "run.json",
            lambda data: json.dumps(json.loads(data) | {"format": 99}).encode(),
            "upgrade",
        ),
        ("policy.safetensors", lambda data: data[:-9], "damaged"),
        ("policy.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("checkpoint.safetensors", lambda data: b"", "damaged"),
        ("metrics.csv", lambda data: data[:20], "damaged"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_clear_error(name, damage, message, unbroken):
    Path("run").mkdir()
    for path in unbroken.path.iterdir():
        Path("run", path.name).write_bytes(
            (damage if path.name == name else bytes)(path.read_bytes())
        )
    with pytest.raises(natac.NatacError, match=message):
        natac.load("run")
        natac.resume("run", steps=2 * STEPS, workers=1)

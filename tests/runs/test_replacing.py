"""Whatever goes wrong, what was there stays whole, and the message is one sentence."""

import errno
import gc
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import natac
from natac.interrupts import stopped_by
from natac.runs import folder

from support import ENVIRONMENT, SMALL, offers

AGAIN = SMALL | {"steps": 600, "seed": 1, "out": "run", "overwrite": True}


def contents():
    return {x.name: x.read_bytes() for x in Path("run").glob("[!.]*") if x.is_file()}


@pytest.fixture
def old():
    natac.train("Drift-v0", steps=200, out="run", **SMALL)
    Path("run/mine.txt").write_text("keep")
    return contents()


@pytest.mark.parametrize("after", [0, 120])
def test_the_old_run_outlasts_an_error(after, old):
    with pytest.raises(natac.NatacError, match="stuck") as failure:
        natac.train("Drift-v0", env_kwargs={"fault": "raise", "after": after}, **AGAIN)
    assert contents() == old
    assert ("natac resume" in failure.value.__notes__[-1]) == (after > 0)


def test_the_old_run_outlasts_a_signal_until_the_new_one_is_resumed(old):
    with pytest.raises(KeyboardInterrupt) as stop:
        natac.train(
            "Drift-v0", callback=lambda _: signal.default_int_handler(signal.SIGINT, None), **AGAIN
        )
    assert contents() == old
    with pytest.warns(natac.NatacWarning, match="This is the old run"):
        assert natac.resume("run").result["steps"] == 200

    resumed = natac.resume(stop.value.__notes__[-1].split("`")[1].split()[-1], workers=1)
    whole = natac.train("Drift-v0", **AGAIN | {"out": "whole"})
    assert resumed.path == Path("run")
    assert_array_equal(natac.load("run").policy.weights, whole.policy.weights)
    assert contents().keys() == old.keys()
    assert not Path("run", folder.DRAFT).exists()


def test_a_fit_that_dies_at_any_rename_leaves_one_whole_run(old, monkeypatch):
    log, kinds = offers(100).drop("age"), []
    for fatal in count():
        calls = count()

        def dying(rename, calls=calls, fatal=fatal):
            def renamed(*paths):
                if next(calls) == fatal:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return rename(*paths)

            return renamed

        with monkeypatch.context() as patch, suppress(natac.NatacError):
            patch.setattr(os, "replace", dying(os.replace))
            patch.setattr(os, "rename", dying(os.rename))
            assert natac.fit(log, one_step=True, out="run", overwrite=True).path == Path("run")
            break
        kinds.append(natac.load("run").config["kind"])
        if kinds[-1] == "train":
            assert contents() == old
        else:
            assert contents().keys() == {
                "run.json",
                "policy.safetensors",
                "metrics.csv",
                "mine.txt",
            }
    assert kinds[0] == "train" and kinds[-1] == "fit"


def in_a_collection():
    gc.callbacks.append(send := lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        gc.collect()
    finally:
        gc.callbacks.remove(send)


def in_a_bare_except():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGTERM)


def in_an_import():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("swallow", [in_a_collection, in_a_bare_except, in_an_import])
def test_a_swallowed_signal_still_stops_the_work_but_not_its_cleaning_up(swallow):
    done = []
    with pytest.raises(KeyboardInterrupt), stopped_by(signal.SIGTERM):
        try:
            swallow()
            for _ in range(1000):
                time.sleep(0.01)
            done.append("work")
        finally:
            time.sleep(0.25)
            done.append("cleaning")
    assert done == ["cleaning"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    "line",
    [
        "act run new.csv > advice.csv",
        "collect CartPole-v1 --episodes 50 --out log.parquet",
        "collect CartPole-v1 --episodes 50 --out log.csv.gz",
    ],
)
def test_a_file_that_cannot_grow(line):
    natac.fit(offers(100).drop("age"), one_step=True, out="run")
    offers(1000).select("plan").write_csv("new.csv")
    script = f"ulimit -f 2; '{sys.executable}' -B -m natac {line}"  # Bytecode would be cut too.
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("natac: Can't write") and done.stderr.count("\n") == 1
    assert not list(Path().glob("*log*"))


CACHED = """
import jax, numpy
from natac.online.cache import mending_cache
with mending_cache():
    print(jax.jit(lambda x: x + 1)(numpy.int32(1)))
"""


def test_a_half_written_compilation_cache_is_mended_in_silence():
    def run():
        cache = {
            "JAX_COMPILATION_CACHE_DIR": "cache",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        line = [sys.executable, "-c", CACHED]
        done = subprocess.run(line, env=ENVIRONMENT | cache, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("2\n", "")

    run()
    (entry,) = Path("cache").glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    run()
    assert not entry.exists()

"""Kill a run with SIGKILL at a random moment, resume it, and compare it with an unbroken run."""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.command import command_line, natac
from natac import load
from natac.runs.metrics import read_metrics


def outcome(run):
    metrics = [values for name, values in read_metrics(run).items() if "seconds" not in name]
    policy = load(run).policy
    return np.array(metrics).tobytes(), policy.weights.tobytes(), policy.normaliser.mean.tobytes()


def kill_and_resume(train, run, moment):
    """Returns how far the run had got."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command_line(*train, run), **quiet)
    time.sleep(moment)
    process.kill()
    process.wait()
    if not (run / "run.json").exists():
        natac(*train, run)
        return "no folder yet"
    metrics = run / "metrics.csv"
    updates = metrics.read_text().count("\n") - 1 if metrics.exists() else 0
    natac("resume", run)
    return f"{updates} updates"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="Hopper-v5")
    parser.add_argument("--steps", default="100k")
    parser.add_argument("--kills", type=int, default=20)
    args = parser.parse_args()
    train = ("train", args.task, "--algo", "nac", "--steps", args.steps, "--workers", 2, "--out")
    rng, identical = random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        seconds = natac(*train, Path(folder, "unbroken"))["seconds"]
        expected = outcome(Path(folder, "unbroken"))
        for kill in range(args.kills):
            run, moment = Path(folder, str(kill)), rng.uniform(0, seconds)
            stage = kill_and_resume(train, run, moment)
            identical += (same := outcome(run) == expected)
            print(f"at {moment:.1f} of {seconds:.1f} s ({stage}): identical={same}", flush=True)
    print(f"{identical} of {args.kills} identical, in policy and in metrics")


if __name__ == "__main__":
    main()

"""Rollouts on a two-node Ray cluster, with a simulator that waits 5 ms a step.

It runs in a network namespace of its own, so it needs Linux. Run nothing else meanwhile.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import natac
from benchmarks.scale.loopback_cluster import ADDRESS, cluster, isolated, rollout_workers
from natac.runs.metrics import read_metrics
from natac.simulators.hosts.cluster import RayActor

WAIT, STEPS, SHORT = 0.005, 80_000, 20_000


class Slow(gym.Wrapper):
    def step(self, action):
        time.sleep(WAIT)
        return self.env.step(action)


def slow_hopper():
    return Slow(gym.make("Hopper-v5"))


def train(env, steps, ray=ADDRESS, **options):
    """The run, and an update's median seconds of sampling and of learning."""
    with tempfile.TemporaryDirectory() as folder:
        run = natac.train(env, steps=steps, ray=ray, out=folder, **{"algo": "nac"} | options)
        metrics = read_metrics(run.path)
    return run, np.median(metrics["sample_seconds"]), np.median(metrics["update_seconds"])


def traffic(steps, **options):
    """Bytes a step, both ways, as pickles; and the learner's CPU seconds per worker's batch."""
    totals, marks = np.zeros(2), []

    def counted(method):
        def call(actor, *request):
            began = time.thread_time()
            reply = method(actor, *request)
            totals[1] += time.thread_time() - began
            totals[0] += len(pickle.dumps(request or reply))
            return reply

        return call

    def mark(row):
        marks.append([*totals, row["steps"], 8 * row["iteration"]])

    with patch.multiple(RayActor, send=counted(RayActor.send), receive=counted(RayActor.receive)):
        train("Hopper-v5", steps, workers=8, callback=mark, **options)
    size, seconds, steps, batches = np.subtract(marks[-1], marks[0])
    return size / steps, seconds / batches


def project(name, sampling, learning, message):
    """Sampling divides among the workers. Learning and handling their messages do not."""
    gains = [(sampling + learning) / (sampling / n + learning + n * message) for n in (16, 256)]
    print(
        f"{name}: serial share {learning / (sampling + learning):.2%}; "
        f"projected {gains[0]:.0f}× on 16 cores and {gains[1]:.0f}× on 256"
    )


def measure(nodes):
    def kill_one(row):
        if row["iteration"] == 4:
            rollout_workers(nodes[1])[0].kill()

    killed = train(slow_hopper, SHORT, workers=8, callback=kill_one)[0]
    eight, one = (train(slow_hopper, STEPS, workers=workers) for workers in (8, 1))
    for workers, (run, sampling, learning) in ((8, eight), (1, one)):
        seconds = run.result["seconds"]
        print(f"{workers} workers: {seconds:.1f} s in all, {sampling + learning:.2f} s an update")

    for name, run in {"8 with one killed": killed, "8": eight[0], "1": one[0]}.items():
        local = train("Hopper-v5", run.result["steps"], ray=None, workers=1)
        same = np.array_equal(run.policy.weights, local[0].policy.weights)
        print(f"Workers {name}: the same policy as a local run = {same}")

    size, message = traffic(SHORT)
    print(f"nac: {size:.0f} bytes a step; {1000 * message:.1f} ms for each worker's messages")
    for drop in (1, 5):
        size = traffic(SHORT, algo="nac-dd-theory", envs=8, batch_size=1000, drop=drop)[0]
        print(f"nac-dd-theory at M = {drop}: {size:.0f} bytes a step")
    project("With the wait", *one[1:], message)
    project("Without it", *local[1:], message)


def main():
    if "--isolated" not in sys.argv:
        sys.exit(
            subprocess.run(isolated(sys.executable, "-m", __spec__.name, "--isolated")).returncode
        )
    with cluster(cores_per_node=4) as nodes:
        measure(nodes)
    began = time.perf_counter()
    try:
        train("Hopper-v5", SHORT)
    except natac.NatacError as error:
        print(f"The stopped cluster, after {time.perf_counter() - began:.1f} s: {error}")


if __name__ == "__main__":
    main()

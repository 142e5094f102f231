"""Rollouts on a two-node Ray cluster, with a simulator that waits 5 ms a step.

It runs in a network namespace of its own, so it needs Linux. Run nothing else meanwhile.
"""

import pickle
import subprocess
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np
from loopback_cluster import ADDRESS, cluster, isolated, rollout_workers

import natac
from natac.online.cluster import RayActor
from natac.runs.metrics import read_metrics

WAIT, STEPS = 0.005, 20_000


class Slow(gym.Wrapper):
    def step(self, action):
        time.sleep(WAIT)
        return self.env.step(action)


def train(env, **options):
    with tempfile.TemporaryDirectory() as folder:
        run = natac.train(env, ray=ADDRESS, out=folder, **{"steps": STEPS} | options)
        return run, read_metrics(run.path)


def slow_hopper():
    return Slow(gym.make("Hopper-v5"))


def bytes_per_step(**options):
    """Both ways, as the pickles of what a batch's requests and replies hold."""
    sizes, send, receive = [], RayActor.send, RayActor.receive

    def counted(message):
        sizes.append(len(pickle.dumps(message)))
        return message

    RayActor.send = lambda actor, *request: send(actor, *counted(request))
    RayActor.receive = lambda actor: counted(receive(actor))
    marks = []
    train(
        "Hopper-v5", workers=8, callback=lambda x: marks.append((sum(sizes), x["steps"])), **options
    )
    RayActor.send, RayActor.receive = send, receive
    return np.divide(*np.subtract(marks[-1], marks[0]))


def measure(nodes):
    print("| workers | whole run, s | an update, s | of which the learner |\n|---|---|---|---|")
    runs, times = {}, {}
    for workers in (8, 1):
        runs[workers], metrics = train(slow_hopper, workers=workers)
        sampling, learning = (np.median(metrics[f"{x}_seconds"]) for x in ("sample", "update"))
        times[workers] = runs[workers].result["seconds"], sampling + learning
        print(
            f"| {workers} | {times[workers][0]:.1f} | {sampling + learning:.2f} | {learning:.3f} |"
        )
    print("Speed-up: {:.1f}× in all, {:.1f}× an update".format(*np.divide(times[1], times[8])))
    serial = learning / (sampling + learning)
    print(f"Serial share at one worker: {serial:.2%}")
    for cores in (16, 256):
        print(f"Amdahl's projection to {cores} cores: {1 / (serial + (1 - serial) / cores):.0f}×")

    def kill_one(row):
        if row["iteration"] == 4:
            rollout_workers(nodes[1])[0].kill()

    runs["8, one killed"] = train(slow_hopper, workers=8, callback=kill_one)[0]
    with tempfile.TemporaryDirectory() as folder:
        local = natac.train("Hopper-v5", steps=STEPS, out=folder).policy.weights
    for name, run in runs.items():
        print(f"Workers {name}: the local policy = {np.array_equal(run.policy.weights, local)}")
    print(f"Bytes a step, nac: {bytes_per_step():.0f}")
    theory = {"algo": "nac-dd-theory", "envs": 8, "batch_size": 1000, "steps": 30_000}
    for drop in (1, 5):
        print(f"Bytes a step, nac-dd-theory, M = {drop}: {bytes_per_step(drop=drop, **theory):.0f}")


def main():
    if "--isolated" not in sys.argv:
        sys.exit(subprocess.run(isolated(sys.executable, __file__, "--isolated")).returncode)
    with cluster(cores_per_node=4) as nodes:
        measure(nodes)
    began = time.perf_counter()
    try:
        train("Hopper-v5")
    except natac.NatacError as error:
        print(f"The stopped cluster, after {time.perf_counter() - began:.1f} s: {error}")


if __name__ == "__main__":
    main()

"""The n-step TD kernel beside a NumPy loop that makes the same updates, at 64 features."""

import time

import numpy as np

from natac.offline.n_step_td import run_td, windows

FEATURES, GAMMA, STEP_SIZE, STEPS = 64, 0.9, 1e-3, 100_000


def kernel(features, rewards, ratios, n):
    """The time includes sliding the windows."""
    weights, never = np.zeros((1, FEATURES)), np.zeros(len(rewards), bool)
    spans = windows(rewards, ratios, never, ~never, GAMMA, n)
    run_td(weights, features, np.zeros(len(rewards), np.int64), spans, np.full(STEPS, STEP_SIZE))
    return weights[0]


def numpy_loop(features, rewards, ratios, n):
    weights, carries = np.zeros(FEATURES), GAMMA * ratios
    for k in range(STEPS):
        q, ahead = features[k : k + n + 1] @ weights, carries[k + 1 : k + n + 1]
        errors = rewards[k : k + n] + ahead * q[1:] - q[:-1]
        weights += STEP_SIZE * (errors[0] + errors[1:] @ ahead[:-1].cumprod()) * features[k]
    return weights


def best_rate(learn, *arguments):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        weights = learn(*arguments)
        seconds.append(time.perf_counter() - began)
    return weights, STEPS / min(seconds)


def main():
    print("| n | kernel, updates/s | NumPy loop | ratio |\n|---|---|---|---|")
    for n in (1, 8, 64):
        rng, rows = np.random.default_rng(0), STEPS + n + 1
        log = rng.random((rows, FEATURES)) / 8, rng.random(rows), rng.uniform(0.5, 1.5, rows)
        (ours, fast), (theirs, slow) = (best_rate(x, *log, n) for x in (kernel, numpy_loop))
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)
        print(f"| {n} | {fast / 1e6:.1f}M | {slow / 1e6:.2f}M | {fast / slow:.0f}× |")


if __name__ == "__main__":
    main()

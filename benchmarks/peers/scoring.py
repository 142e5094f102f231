"""Scoring a peer's policy while its clock stands still."""

import time
from contextlib import contextmanager
from statistics import mean

import gymnasium as gym


class Stopwatch:
    """It starts when the process was launched, so imports count."""

    def __init__(self, launched):
        self.launched, self.paused_seconds = launched, 0.0

    def read(self):
        return time.time() - self.launched - self.paused_seconds

    @contextmanager
    def paused(self):
        seconds, began = self.read(), time.time()
        yield seconds
        self.paused_seconds += time.time() - began


def mean_return(task, predict, episodes, seed):
    """`predict` takes an observation and the policy's state, and returns an action and the next."""
    env, totals = gym.make(task), []
    for episode in range(episodes):
        observation, over = env.reset(seed=10_000 + 100 * seed + episode)[0], False
        totals.append(0.0)
        state = None
        while not over:
            action, state = predict(observation, state)
            observation, reward, terminated, truncated, _ = env.step(action)
            totals[-1] += float(reward)
            over = terminated or truncated
    return mean(totals)

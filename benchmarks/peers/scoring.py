"""Scoring a peer's policy while its clock stands still."""

import time
from contextlib import contextmanager
from importlib import import_module
from statistics import mean

import gymnasium as gym


class Stopwatch:
    """It starts when the process was launched, so imports count. Without that time, it reads
    CPU-seconds."""

    def __init__(self, launched=None):
        self.now = time.time if launched else time.process_time
        self.launched, self.paused_seconds = launched or 0.0, 0.0

    def read(self):
        return self.now() - self.launched - self.paused_seconds

    @contextmanager
    def paused(self):
        seconds, began = self.read(), self.now()
        yield seconds
        self.paused_seconds += self.now() - began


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


def team_return(module, act, episodes):
    """The sum over the agents, in the same episodes for all who ask. `act` is from a dict of
    observations to one of actions."""
    env, total = import_module(module).parallel_env(), 0.0
    for episode in range(episodes):
        observations = env.reset(seed=10_000 + episode)[0]
        while env.agents:
            observations, rewards, *_ = env.step(act(observations))
            total += sum(rewards.values())
    return float(total / episodes)

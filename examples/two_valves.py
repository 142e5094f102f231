"""From a plant's controller to a better one: its log, a fitted policy, fine-tuning, and ONNX.

A tank is filled through a hot and a cold valve, and must hold a level and a temperature while the
demand on it wanders. Each valve moves both, which two separate PID loops can't allow for.
Run: python examples/two_valves.py
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import natac

HOT, COLD, STEPS = 80.0, 10.0, 100
VALVE_SPEED, FLOW = 0.5, 0.06


class Tank(gym.Env):
    observation_space = spaces.Dict(
        level_error=spaces.Box(-1, 1, (1,)),
        temperature_error=spaces.Box(-70, 70, (1,)),
        level=spaces.Box(0, 1, (1,)),
        temperature=spaces.Box(COLD, HOT, (1,)),
        opening=spaces.Box(0, 1, (2,)),
        demand=spaces.Box(0, 2, (1,)),
    )
    action_space = spaces.Box(0, 1, (2,))  # Hot, then cold.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted, self.state = self.np_random.uniform([0.4, 30], [0.8, 60], (2, 2))
        self.opening, self.demand, self.steps = np.full(2, 0.4), 0.8, 0
        return self._observe(), {}

    def step(self, action):
        self.opening += VALVE_SPEED * (np.clip(action, 0, 1) - self.opening)
        self.demand += 0.1 * (0.8 - self.demand) + 0.08 * self.np_random.normal()
        self.demand, self.steps = float(np.clip(self.demand, 0, 2)), self.steps + 1
        (level, temperature), inflows = self.state, FLOW * self.opening
        temperature += inflows @ (np.array([HOT, COLD]) - temperature) / (level + inflows.sum())
        level += inflows.sum() - FLOW * self.demand
        self.state = np.array([np.clip(level, 0.05, 1), temperature])
        penalty = abs(self.wanted - self.state) @ [10, 0.1]
        return self._observe(), -penalty, False, self.steps == STEPS, {}

    def _observe(self):
        errors = self.wanted - self.state
        parts = errors[:1], errors[1:], self.state[:1], self.state[1:], self.opening, [self.demand]
        names = "level_error", "temperature_error", "level", "temperature", "opening", "demand"
        return {name: np.float32(part) for name, part in zip(names, parts, strict=True)}


class Pid:
    """The hot valve follows the temperature, and the cold one the level. Made for each episode."""

    GAINS = np.array([[0.03, 3.0], [0.001, 0.1], [0.02, 2.0]])

    def __init__(self):
        self.total, self.last = np.zeros(2), None

    def __call__(self, observation):
        errors = np.concatenate([observation["temperature_error"], observation["level_error"]])
        change, self.last = errors - (errors if self.last is None else self.last), errors
        self.total += errors
        return np.clip(0.4 + (self.GAINS * [errors, self.total, change]).sum(axis=0), 0, 1)


def score(player):
    return natac.evaluate(player, env=Tank, episodes=50, seed=100)["return_mean"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=500, help="in the log")
    parser.add_argument("--steps", default="10k", help="of fine-tuning")
    parser.add_argument("--out", type=Path, default=Path("runs/two-valves"))
    args = parser.parse_args()

    # A real plant's history takes this step's place. It must have some noise on the valves.
    log = args.out / "history.csv"
    natac.collect(Tank, policy=Pid, noise=0.3, episodes=args.episodes, out=log, overwrite=True)
    fitted = natac.fit(log, amount=True, out=args.out / "fitted", overwrite=True)
    tuned = natac.train(
        Tank, start=fitted, log=log, steps=args.steps, out=args.out / "tuned", overwrite=True
    )

    print("Mean return in the same 50 fresh episodes:")
    for name, player in {"PID": Pid, "fitted to its log": fitted, "fine-tuned": tuned}.items():
        print(f"  {name}: {score(player):.1f}")
    print(f"For the plant's computer: {natac.export(tuned, out=args.out / 'valves.onnx')}")
    print(f"Report: {natac.report(fitted, tuned, out=args.out / 'report.html')}")


if __name__ == "__main__":
    main()

"""Logs of two or three amounts, drawn at random, each with the true gain of any policy.

Random functions of the state drive both the usual amounts and the reward, so the log is confounded.
The noise on the amounts has one of several shapes, and may be too small to learn from.
"""

import numpy as np
import polars as pl

from benchmarks.verdict.random_functions import LATE_KINDS, TUNING_KINDS, random_function

GAMMA = 0.99
TRUTH_EPISODES = 20_000
NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape) * 3**0.5,
    "heavy": lambda rng, shape: rng.standard_t(4, shape) / 2**0.5,
    "skewed": lambda rng, shape: rng.gamma(3, size=shape) / 3**0.5 - 3**0.5,
    "shared": lambda rng, shape: (
        0.8 * rng.normal(size=shape) + 0.6 * rng.normal(size=(shape[0], 1))
    ),
}
EFFECTS = {
    "peak": lambda misses: -(misses**2).mean(axis=1) / 2,
    "ridge": lambda misses: -abs(misses).mean(axis=1) - misses.mean(axis=1) ** 2 / 2,
    "bump": lambda misses: 2 * np.exp(-(misses**2).mean(axis=1) / 2),
    "plateau": lambda misses: np.tanh(misses.sum(axis=1)) - 0.1 * (misses**2).mean(axis=1),
}


class World:
    """Even seeds have one step, and odd ones ten. In a third of them the amounts do nothing."""

    def __init__(self, seed):
        rng = np.random.default_rng([seed, 32])
        kinds = TUNING_KINDS + LATE_KINDS * (seed < 1000)
        self.seed, self.steps = seed, 10 if seed % 2 else 1
        self.strength = rng.uniform(0.3, 1) * (seed % 3 > 0)
        self.amounts, self.columns = int(rng.integers(2, 4)), int(rng.integers(4, 11))
        self.episodes = int(rng.integers(500, 1500) if seed % 2 else rng.integers(2000, 8000))
        usual = rng.normal(size=(4000, self.columns))
        self.habits, self.wishes = (
            [random_function(rng, kinds, usual) for _ in range(self.amounts)] for _ in range(2)
        )
        self.confounding, self.leaning = rng.normal(size=(2, self.amounts)) * 0.7
        self.noise, self.effect = (str(rng.choice(list(x))) for x in (NOISES, EFFECTS))
        self.spread = rng.choice([0.05, 0.3, 0.6, 1.0], p=[0.1, 0.3, 0.3, 0.3])
        self.unevenness, self.limit = rng.choice([0, 0.3]), rng.choice([1.8, np.inf], p=[0.3, 0.7])
        self.pushes = rng.normal(size=(self.amounts, self.columns)) * 0.2 * self.strength
        self.reward_noise, self.units = rng.uniform(0.3, 1.5), 10.0 ** rng.integers(-1, 3, 3)

    @property
    def options(self):
        columns = [f"dose_{name}" for name in "abc"[: self.amounts]]
        return {"action": columns, "amount": True, "one_step": self.steps == 1, "gamma": GAMMA}

    def _usual(self, states):
        return np.column_stack([habit(states) for habit in self.habits])

    def _logged(self, states, rng):
        noise = NOISES[self.noise](rng, (len(states), self.amounts))
        noise *= self.spread * np.exp(self.unevenness * states[:, :1])
        return (self._usual(states) + noise).clip(-self.limit, self.limit)

    def _play(self, policy, episodes, seed):
        """Yields each step's states, amounts and rewards. The policy has its own noise."""
        world, own = (np.random.default_rng([self.seed, seed, n]) for n in range(2))
        states = world.normal(size=(episodes, self.columns))
        for _ in range(self.steps):
            amounts, usual = policy(states, own), self._usual(states)
            wishes = np.column_stack([wish(states) for wish in self.wishes])
            best = 0.6 * usual + 0.5 * wishes + self.leaning
            rewards = usual @ self.confounding + self.strength * EFFECTS[self.effect](
                amounts - best
            )
            yield states, amounts, rewards + self.reward_noise * world.normal(size=episodes)
            states = 0.7 * states + amounts @ self.pushes + 0.7 * world.normal(size=states.shape)

    def _named(self, states):
        return {f"x{n}": column for n, column in enumerate(states.T)}

    def log(self):
        frames = []
        for states, amounts, rewards in self._play(self._logged, self.episodes, 0):
            doses = dict(
                zip(self.options["action"], (amounts * self.units[: self.amounts]).T, strict=True)
            )
            frames.append(pl.DataFrame(self._named(states) | doses | {"reward": rewards}))
        if self.steps == 1:
            return frames[0]
        return pl.concat(x.with_row_index("episode") for x in frames).sort(
            "episode", maintain_order=True
        )

    def gain(self, act):
        """Of a function from a frame of states to (rows, amounts), over the logged policy."""

        def theirs(states, _):
            return act(pl.DataFrame(self._named(states))) / self.units[: self.amounts]

        new, old = (
            sum(GAMMA**t * x[2].mean() for t, x in enumerate(self._play(policy, TRUTH_EPISODES, 1)))
            for policy in (theirs, self._logged)
        )
        return float(new - old)

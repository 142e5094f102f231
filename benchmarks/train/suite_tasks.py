"""The suite's tasks. The held-out third was named before any tuning: never run those to tune."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.peers.operations import BASE_STOCK, FIXED_STAFFING, always


class Task(NamedTuple):
    env: str
    steps: str
    target: float | Sequence[Callable]
    """A return, or some simple rules, whose best return it then is."""
    held_out: bool = False
    in_zoo: bool = False


zoo = partial(Task, in_zoo=True)
"""The target is the return of RL Baselines3 Zoo's PPO (Raffin), tuned for the task, in as many
steps: one run each, on older versions of the tasks."""


def dm_control(name, best, held_out=False):
    """The best return at 200k steps in the result files of Lee et al., *Hyperspherical
    Normalization for Scalable Deep Reinforcement Learning*."""
    return name, Task(f"shimmy:dm_control/{name}-v0", "200k", best, held_out)


def minigrid(name):
    return f"minigrid:MiniGrid-{name}-v0"


# Other targets are Gymnasium's threshold, or the optimum, or for Pusher, PointMaze, Unlock and
# LavaGapS6 the best of three runs of `nac` at commit e0049de. Humanoid's is a steady walk.
FAMILIES = {
    "classic control": {
        "CartPole": zoo("CartPole-v1", "100k", 500),
        "Acrobot": zoo("Acrobot-v1", "1M", -73.5, held_out=True),
        "MountainCar": zoo("MountainCar-v0", "1M", -110.4),
        "MountainCarContinuous": zoo("MountainCarContinuous-v0", "20k", 88.3),
        "Pendulum": zoo("Pendulum-v1", "100k", -172),
    },
    "Box2D": {
        "LunarLander": zoo("LunarLander-v3", "1M", 242),
        "LunarLanderContinuous": zoo("LunarLanderContinuous-v3", "1M", 271, held_out=True),
        "BipedalWalker": Task("BipedalWalker-v3", "500k", 300),
    },
    "MuJoCo": {
        "Hopper": zoo("Hopper-v5", "1M", 2410),
        "HalfCheetah": zoo("HalfCheetah-v5", "1M", 5819),
        "Walker2d": zoo("Walker2d-v5", "1M", 3479),
        "Ant": zoo("Ant-v5", "1M", 1327),
        "Swimmer": zoo("Swimmer-v5", "1M", 282),
        "Humanoid": Task("Humanoid-v5", "500k", 5500),
        "Reacher": Task("Reacher-v5", "500k", -3.75),
        "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", "300k", 9100, held_out=True),
        "Pusher": Task("Pusher-v5", "500k", -26.8, held_out=True),
        "PointMaze": Task("gymnasium_robotics:PointMaze_UMazeDense-v3", "300k", 226, True),
    },
    "dm_control": dict(
        [
            dm_control("cartpole-swingup", 876),
            dm_control("pendulum-swingup", 837),
            dm_control("ball_in_cup-catch", 980, held_out=True),
            dm_control("reacher-easy", 979),
            dm_control("finger-spin", 983),
            dm_control("finger-turn_easy", 814, held_out=True),
            dm_control("walker-walk", 973),
            dm_control("walker-run", 780, held_out=True),
            dm_control("cheetah-run", 842),
            dm_control("hopper-stand", 750),
            dm_control("quadruped-walk", 947, held_out=True),
            dm_control("fish-swim", 702),
        ]
    ),
    "MiniGrid": {
        "DoorKey-5x5": zoo(minigrid("DoorKey-5x5"), "100k", 0.964),
        "Empty-Random-5x5": zoo(minigrid("Empty-Random-5x5"), "100k", 0.968),
        "KeyCorridorS3R1": zoo(minigrid("KeyCorridorS3R1"), "500k", 0.949),
        "RedBlueDoors-6x6": zoo(minigrid("RedBlueDoors-6x6"), "1M", 0.860),
        "Unlock": Task(minigrid("Unlock"), "200k", 0.965, held_out=True),
        "LavaGapS6": Task(minigrid("LavaGapS6"), "200k", 0.949, held_out=True),
    },
    "toy text": {
        "CliffWalking": Task("CliffWalking-v1", "100k", -13),
        "FrozenLake8x8": Task("FrozenLake8x8-v1", "200k", 0.85),
        "Taxi": Task("Taxi-v4", "300k", 7.9, held_out=True),
    },
    "operations": {
        "Queue": Task("benchmarks.peers.operations:Queue-v0", "200k", FIXED_STAFFING),
        "Inventory": Task("benchmarks.peers.operations:Inventory-v0", "200k", BASE_STOCK, True),
        "highway-fast": Task(
            "highway_env:highway-fast-v0", "5k", [partial(always, x) for x in range(5)], True
        ),
    },
}
TASKS = {name: task for family in FAMILIES.values() for name, task in family.items()}

import gymnasium as gym
import numpy as np
import pytest

from natac.simulators.mujoco_hooks import without_profiler

mujoco = pytest.importorskip("mujoco")


def hop(env):
    """Where ten steps lead, and how long MuJoCo's profiler says that they took."""
    env.reset(seed=0)
    path = [env.step(np.full(3, 0.1, np.float32))[0] for _ in range(10)]
    return np.array(path), env.unwrapped.data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration


def test_the_profiler_pauses_and_the_physics_stays():
    env = gym.make("Hopper-v5")
    with without_profiler():
        unprofiled_path, unprofiled_time = hop(env)
    path, time = hop(env)
    assert unprofiled_time == 0 < time
    assert np.array_equal(unprofiled_path, path)


def test_a_timer_of_the_user_keeps_running():
    env, readings = gym.make("Hopper-v5"), []
    mujoco.set_mjcb_time(lambda: readings.append(None) or float(len(readings)))
    try:
        with without_profiler():
            assert hop(env)[1] > 0
    finally:
        mujoco.set_mjcb_time(None)

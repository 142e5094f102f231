"""Walker2d-v5 with less Python around its physics, for runs of a hundred million steps.

Its observations, rewards and endings are Gymnasium's, bit for bit. It reports no `info`.
"""

import mujoco
import numpy as np
from gymnasium.envs.mujoco.walker2d_v5 import Walker2dEnv
from gymnasium.wrappers import TimeLimit


class LeanWalker(Walker2dEnv):
    def __init__(self):
        super().__init__()
        self._views = self.data.qpos, self.data.qvel, self.data.ctrl
        self._seconds = self.dt

    def step(self, action):
        positions, velocities, torques = self._views
        start, torques[:] = positions.item(0), action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        x, height, lean, *joints = positions.tolist()
        speeds = [-10.0 if v < -10 else 10.0 if v > 10 else v for v in velocities.tolist()]
        is_up = 0.8 < height < 2 and -1 < lean < 1
        effort = float(1e-3 * np.add.reduce(action * action))
        reward = (x - start) / self._seconds + is_up - effort
        return np.array([height, lean, *joints, *speeds]), reward, not is_up, False, {}


def make():
    return TimeLimit(LeanWalker(), 1000)

"""What random play and simple rules score: where the way to a target begins, and may end."""

import gymnasium as gym

EPISODES, MOST_STEPS, STEP_CAP = 100, 20_000, 10_000


def random_return(task):
    env = gym.make(task)
    env.action_space.seed(0)
    return _mean_return(env, lambda _, info: env.action_space.sample(mask=info.get("action_mask")))


def rule_return(task, rule, episodes):
    return _mean_return(gym.make(task), lambda observation, _: rule(observation), episodes)


def _mean_return(env, act, episodes=EPISODES):
    """Over fewer episodes, where they are long."""
    totals, steps = [], 0
    while len(totals) < episodes and steps < MOST_STEPS:
        observation, info = env.reset(seed=len(totals))
        totals.append(0.0)
        for _ in range(STEP_CAP):
            observation, reward, terminated, truncated, info = env.step(act(observation, info))
            totals[-1], steps = totals[-1] + float(reward), steps + 1
            if terminated or truncated:
                break
    return sum(totals) / len(totals)

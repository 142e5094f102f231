"""What a random policy scores: where the way to a target begins."""

import gymnasium as gym

EPISODES = 100


def random_return(task, **arguments):
    env, total = gym.make(task, **arguments), 0.0
    env.action_space.seed(0)
    for episode in range(EPISODES):
        info, over = env.reset(seed=episode)[1], False
        while not over:
            action = env.action_space.sample(mask=info.get("action_mask"))
            _, reward, terminated, truncated, info = env.step(action)
            total, over = total + reward, terminated or truncated
    return total / EPISODES

"""The settings of RL Baselines3 Zoo (Raffin, MIT licence), tuned for the tasks' v4 versions.

SBX publishes none of its own, and points to these.
"""

WIDE = {
    "log_std_init": -2,
    "ortho_init": False,
    "activation_fn": "relu",
    "net_arch": {"pi": [256, 256], "vf": [256, 256]},
}
MUJOCO_PPO = {"normalize": True, "n_steps": 512}
MUJOCO_TRPO = {
    "normalize": True,
    "n_envs": 2,
    "n_steps": 1024,
    "batch_size": 128,
    "cg_max_steps": 25,
    "n_critic_updates": 20,
}
MUJOCO_SAC = {"learning_starts": 10_000}
RECURRENT = {
    "policy": "MlpLstmPolicy",
    "normalize": True,
    "policy_kwargs": {
        "ortho_init": False,
        "activation_fn": "relu",
        "lstm_hidden_size": 64,
        "net_arch": {"pi": [64], "vf": [64]},
    },
}
CARTPOLE_PPO = {
    "n_envs": 8,
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 20,
    "gamma": 0.98,
    "gae_lambda": 0.8,
    "learning_rate": lambda remaining: 1e-3 * remaining,
    "clip_range": lambda remaining: 0.2 * remaining,
}
ATARI_PPO = {
    "policy": "CnnPolicy",
    "n_envs": 8,
    "n_steps": 128,
    "batch_size": 256,
    "n_epochs": 4,
    "ent_coef": 0.01,
    # Where they start. They fall over 10M steps, so hardly at all in a short run.
    "learning_rate": 2.5e-4,
    "clip_range": 0.1,
}

TUNED = {
    ("ppo", "Hopper-v5"): {
        **MUJOCO_PPO,
        "batch_size": 32,
        "n_epochs": 5,
        "gamma": 0.999,
        "gae_lambda": 0.99,
        "learning_rate": 9.80828e-05,
        "ent_coef": 0.00229519,
        "vf_coef": 0.835671,
        "max_grad_norm": 0.7,
        "policy_kwargs": WIDE,
    },
    ("ppo", "HalfCheetah-v5"): {
        **MUJOCO_PPO,
        "n_epochs": 20,
        "gamma": 0.98,
        "gae_lambda": 0.92,
        "learning_rate": 2.0633e-05,
        "clip_range": 0.1,
        "ent_coef": 0.000401762,
        "vf_coef": 0.58096,
        "max_grad_norm": 0.8,
        "policy_kwargs": WIDE,
    },
    ("ppo", "Walker2d-v5"): {
        **MUJOCO_PPO,
        "batch_size": 32,
        "n_epochs": 20,
        "learning_rate": 5.05041e-05,
        "clip_range": 0.1,
        "ent_coef": 0.000585045,
        "vf_coef": 0.871923,
        "max_grad_norm": 1,
    },
    ("ppo", "CartPole-v1"): CARTPOLE_PPO,
    ("PPO", "Catch-v0"): ATARI_PPO,
    ("PPO", "Fetch-v0"): ATARI_PPO,
    ("RecurrentPPO", "BlindCartPole-v1"): RECURRENT | CARTPOLE_PPO,
    ("RecurrentPPO", "BlindPendulum-v1"): {
        **RECURRENT,
        "n_envs": 4,
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
    ("trpo", "Hopper-v5"): MUJOCO_TRPO,
    ("trpo", "HalfCheetah-v5"): MUJOCO_TRPO | {"target_kl": 0.04},
    ("trpo", "Walker2d-v5"): MUJOCO_TRPO,
    ("trpo", "CartPole-v1"): {
        "n_envs": 2,
        "n_steps": 512,
        "batch_size": 512,
        "gae_lambda": 0.98,
        "cg_damping": 1e-3,
        "n_critic_updates": 20,
    },
    ("sac", "Hopper-v5"): MUJOCO_SAC,
    ("sac", "HalfCheetah-v5"): MUJOCO_SAC,
    ("sac", "Walker2d-v5"): MUJOCO_SAC,
    ("sac", "Ant-v5"): MUJOCO_SAC,
    ("sac", "SlowPendulum-v1"): {"learning_rate": 1e-3},
}

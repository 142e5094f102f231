"""Stable-Baselines3's keywords, answered with ours."""

from collections.abc import Mapping
from typing import Any

from natac.errors import NatacError
from natac.online.settings import ALGORITHMS, Online
from natac.settings import choose_settings, flag_name

# Of several, the first that the algorithm has.
OURS = {
    "learning_rate": ("step_size", "kl"),
    "total_timesteps": ("steps",),
    "n_envs": ("envs",),
    "n_steps": ("n_step", "batch_size"),
    "train_freq": ("updates_per_step",),
    "gradient_steps": ("updates_per_step",),
    "learning_starts": ("warm_up",),
    "target_entropy": ("noise", "initial_std"),
    "n_epochs": ("epochs", "critic_epochs"),
    "n_critic_updates": ("critic_epochs",),
    "clip_range": ("clip", "kl"),
    "target_kl": ("kl", "clip"),
    "cg_max_steps": ("cg_steps",),
    "cg_damping": ("damping",),
    "policy_kwargs": ("hidden",),
    "net_arch": ("hidden",),
    "log_std_init": ("initial_std",),
    "ent_coef": ("entropy_bonus", "noise", "initial_std"),
    "vf_coef": ("critic_step_size",),
    "tensorboard_log": ("tensorboard",),
    "eval_freq": ("eval_every",),
    **dict.fromkeys(
        ["max_grad_norm", "tau", "use_sde", "policy", "device", "verbose", "progress_bar"], ()
    ),
}
FOR_ALL = ("steps", "tensorboard")


def settings_for(algo: str, given: Mapping[str, Any]) -> Online:
    if algo not in ALGORITHMS:
        raise NatacError(
            f"There is no algorithm {algo!r}: choose from auto, {', '.join(ALGORITHMS)}."
        )
    for name in given:
        if name in OURS:
            ours = [x for x in OURS[name] if x in (*ALGORITHMS[algo].flags(), *FOR_ALL)]
            cure = f"the nearest is {flag_name(ours[0])} ({ours[0]}=)" if ours else "leave it out"
            raise NatacError(f"{name} is a keyword of Stable-Baselines3: for {algo}, {cure}.")
    return choose_settings(ALGORITHMS, algo, given)

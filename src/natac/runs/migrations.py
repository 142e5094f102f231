"""Runs of earlier formats, brought to today's as they are read. Nothing else knows of them.

Each file is migrated by what it holds, since a resumed run has files of several formats.
"""

import re
from typing import Any

import numpy as np

FORMAT = 5
Arrays = dict[str, np.ndarray]

_TRAINING: dict[str, Any] = {"time": None, "start": None, "keep": "last"}
_TRAINING |= {"track": [], "wrappers": [], "given": []}
_TRAINING |= {"eval_episodes": 20, "max_steps": None, "solved_at": None, "simulator": None}
_RETIRED = ("slow_noise", "falling_std", "weigh_batches", "policy_decay")
_POLICY = {"observes_mask": False, "squash": False, "memory": False, "pictures": False}
_POLICY |= {"greedy": True, "rounded": True}


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """Settings that a run lacks get today's defaults."""
    if stored["format"] == FORMAT:
        return stored
    if stored["kind"] == "train":
        stored = _TRAINING | stored
        stored["settings"] = _settings(stored["algo"], stored["settings"])
        stored["given"] = [name for name in stored["given"] if name not in _RETIRED]
    elif stored["columns"].get("one_step"):  # These had no effect, and are now refused.
        stored["columns"] |= {"terminated": None, "truncated": None}
    return stored | {"format": FORMAT}


def _settings(algo: str, stored: dict[str, Any]) -> dict[str, Any]:
    stored = {name: value for name, value in stored.items() if name not in _RETIRED}
    if algo == "nac":  # Its critic's weights are those of tanh layers.
        return {"critic_norm": False, "limit_horizon": False} | stored
    if algo == "nac-replay":
        n_step = 3 if stored["n_step"] == "auto" else stored["n_step"]
        return {"limit_horizon": False, "dip_gamma": 1.0} | stored | {"n_step": n_step}
    return stored


def fitted_policy(
    arrays: Arrays, details: dict[str, Any], columns: dict[str, Any]
) -> tuple[Arrays, Any]:
    """Format 1 kept only the flags that `fit` was given, and took 1.234 as a fraction."""
    decimal = columns.get("decimal") or "point"
    dialect = ";" if decimal == "comma" else ","
    spelling = {"decimal": decimal, "dialect": dialect, "date_order": columns.get("date_order")}
    details["schema"].setdefault("spelling", spelling)
    arrays = {name.replace("logger.", "behaviour."): array for name, array in arrays.items()}
    return arrays, {"must_sample": None} | details


def neural_policy(details: dict[str, Any]) -> dict[str, Any]:
    if "hidden" in details:
        return details
    details = _POLICY | details
    widths = details.pop("widths")
    is_table = widths and len(details["shapes"]) < 2 * (len(widths) - 1)
    return details | {"own": not widths, "hidden": (widths or [])[1:-1], "biased": not is_table}


def checkpoint(arrays: Arrays, details: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Arrays that today's learner has no use for are passed over."""
    renamed = {r"experience\.cut_share|statistics\.truncation_rate": "truncations.rate"}
    renamed |= {r"(experience|statistics)\.batches": "truncations.batches"}
    if any(".networks." in name for name in arrays):  # Of two Q networks, the first goes on.
        renamed |= {r"networks\.0": "network", r"(optimiser\.[mn]u\.0)\.0": r"\1"}
    for old, new in renamed.items():
        arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
    for name in ("batches", "rate"):
        arrays.setdefault(f"learner.truncations.{name}", np.zeros((), np.float32))
    for name in [name for name in arrays if name.endswith(".episode")]:
        arrays.setdefault(name.replace("episode", "totals"), np.zeros(0))
    if "hidden" in details["policy"]:
        return arrays, details
    policy = neural_policy(details["policy"])
    if "observes_mask" not in details["policy"] and not policy["masked"]:
        policy["masked"] = policy["observes_mask"] = _observes_mask(policy)
    for name in [name for name in arrays if name.endswith(".episode")]:
        arrays.setdefault(name.replace("episode", "memory"), np.zeros(1, np.float32))
    return arrays, {"recent": []} | details | {"policy": policy}


def _observes_mask(policy: dict[str, Any]) -> bool:
    """Format 1 never looked there, and training does from now on."""
    from natac.simulators.mask_sources import observes_mask  # It loads Gymnasium.
    from natac.spaces import rebuild

    return observes_mask(rebuild(policy["observation_space"]), rebuild(policy["action_space"]))


def buffer(arrays: Arrays, signals: list[str]) -> Arrays:
    if "ended" not in arrays:
        return arrays
    ended, rewards = arrays["ended"], arrays["rewards"]
    arrays |= {"truncated": ended & ~arrays["terminated"], "restarted": np.zeros_like(ended)}
    for side in ("", "next_"):
        arrays |= {f"{side}inputs.{x}": arrays[side + x] for x in ("observations", "masks")}
        arrays[f"{side}inputs.memory"] = rewards[..., None][..., :0]
    return arrays | {f"signals.{name}": np.full_like(rewards, np.nan) for name in signals}

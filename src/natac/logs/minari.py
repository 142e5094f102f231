"""Local Minari datasets as tables. Nothing is ever downloaded."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError, import_extra


def _data_folder(source: str | os.PathLike[str]) -> Path | None:
    for folder in (Path(source) / "data", Path(source)):
        if (folder / "metadata.json").is_file():
            return folder
    return None


def is_dataset(source: Any) -> bool:
    """A dataset object, its folder, or an id such as `group/name-v0`."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__name__ == "MinariDataset"
    is_id = re.fullmatch(r"[\w-][\w/-]*-v\d+", str(source)) and not Path(source).exists()
    return bool(is_id or _data_folder(source))


def read_dataset(source: Any) -> Iterator[pl.DataFrame]:
    from gymnasium import spaces

    from natac.logs.observations import ObservationColumns

    dataset = _open(source) if isinstance(source, str | os.PathLike) else source
    if not isinstance(dataset.action_space, spaces.Discrete):
        raise NatacError(
            f"The dataset's actions are {dataset.action_space}: fit needs one Discrete action."
        )
    layout = ObservationColumns(dataset.observation_space)
    for episode in dataset.iterate_episodes():
        # T actions come with T + 1 observations, the last of which closes the episode.
        steps = len(episode.rewards)
        frame = pl.DataFrame(
            {
                "episode": np.full(steps + 1, episode.id),
                **layout.columns([leaf.pick(episode.observations) for leaf in layout.leaves]),
                "action": [*np.ravel(episode.actions).tolist(), None],
                "reward": [*np.asarray(episode.rewards, float).tolist(), None],
                "terminated": np.append(episode.terminations, False),
            }
        )
        yield frame.head(steps) if episode.terminations[-1] else frame


def _open(source: str | os.PathLike[str]) -> Any:
    minari = import_extra("minari", "minari")
    folder = _data_folder(source)
    try:
        return minari.MinariDataset(folder) if folder else minari.load_dataset(str(source))
    except (OSError, ValueError, KeyError, AssertionError, ImportError) as error:
        raise NatacError(
            f"{source} is neither a file nor a local Minari dataset that opens "
            f"({type(error).__name__}): check the name against `minari list local`."
        ) from error

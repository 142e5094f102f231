"""Local Minari datasets as tables. Nothing is ever downloaded."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError, import_extra


def _data_folder(source: str | os.PathLike[str]) -> Path | None:
    for folder in (Path(source) / "data", Path(source)):
        record = folder / "metadata.json"
        if record.is_file() and re.search(b"minari_version|total_episodes", record.read_bytes()):
            return folder
        if (folder / "main_data.hdf5").is_file():
            return folder
    return None


def is_dataset(source: Any) -> bool:
    """A dataset object, its folder, or an id such as `group/name-v0`."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__name__ == "MinariDataset"
    is_id = re.fullmatch(r"[\w-][\w/-]*-v\d+", str(source)) and not Path(source).exists()
    return bool(is_id or _data_folder(source))


def has_amounts(source: Any) -> bool:
    """Whether it is a dataset with Box actions, or a list that begins with one."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not is_dataset(first):
        return False
    with _opened(first) as dataset:
        return type(dataset.action_space).__name__ == "Box"


def read_dataset(source: Any, id_prefix: str) -> Iterator[pl.DataFrame]:
    with _opened(source) as dataset:
        yield from _episodes(dataset, id_prefix)


@contextmanager
def _opened(source: Any) -> Iterator[Any]:
    minari, dataset, folder = import_extra("minari", "minari"), source, None
    try:
        if isinstance(source, str | os.PathLike):
            folder = _data_folder(source)
            place = folder or minari.storage.get_dataset_path(str(source)) / "data"
            _check_has_spaces(source, json.loads((place / "metadata.json").read_bytes()))
            dataset = minari.MinariDataset(place)
        yield dataset
    except (OSError, ValueError, KeyError, AssertionError, ImportError) as error:
        if isinstance(error, FileNotFoundError) and not folder:
            problem = "is neither a file nor a local Minari dataset: see `minari list local`"
        else:
            cause = " ".join(str(error).split())[:300] or type(error).__name__
            problem = f"is damaged, or too new for this Minari ({cause}): fetch it again or upgrade"
        raise NatacError(f"{source} {problem}.") from error


def _check_has_spaces(source: Any, metadata: dict[str, Any]) -> None:
    """Without them, Minari would import and make the environment that the dataset names."""
    if not all(metadata.get(x) for x in ("observation_space", "action_space")):
        raise NatacError(
            f"{source} does not record its spaces, and reading a log runs no code that it names: "
            "if you trust it, open it with minari.MinariDataset in Python, and pass that."
        )


def _episodes(dataset: Any, id_prefix: str) -> Iterator[pl.DataFrame]:
    from gymnasium import spaces

    from natac.logs.observations import ObservationColumns

    def as_cells(space: Any) -> Any:
        """Text takes one column, as a Discrete does."""
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, as_cells(part)) for key, part in space.items()])
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple(map(as_cells, space.spaces))
        return spaces.Discrete(1) if isinstance(space, spaces.Text) else space

    actions = dataset.action_space
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise NatacError(f"The dataset's actions are {actions}: fit needs a Discrete or a Box.")
    layout = ObservationColumns(as_cells(dataset.observation_space))
    for episode in dataset.iterate_episodes():
        # T actions come with T + 1 observations, the last of which closes the episode.
        steps, seen = len(episode.rewards), episode.observations
        entries = np.reshape(episode.actions, (steps, -1)).T
        names = [f"action_{n}" for n in range(len(entries))] if len(entries) > 1 else ["action"]
        columns = {
            "episode": np.full(steps + 1, f"{id_prefix}{episode.id}"),
            **layout.columns([leaf.pick(seen) for leaf in layout.leaves]),
            **{
                x: pl.Series(y).extend_constant(None, 1)
                for x, y in zip(names, entries, strict=True)
            },
            "reward": [*np.asarray(episode.rewards, float).tolist(), None],
            "terminated": np.append(episode.terminations, False),
        }
        found = {**(seen if isinstance(seen, dict) else {}), **(episode.infos or {})}
        if "action_mask" in found and isinstance(actions, spaces.Discrete):
            masks = np.asarray(found["action_mask"], bool).reshape(-1, actions.n)
            masks = np.vstack([masks, np.ones(actions.n, bool)])[: steps + 1]
            columns |= {f"allowed_{n}": x for n, x in enumerate(masks.T, int(actions.start))}
        yield pl.DataFrame(columns).head(steps if episode.terminations[-1] else steps + 1)

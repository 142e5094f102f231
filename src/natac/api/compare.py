"""`compare`: a grid of algorithms and seeds, one run per core."""

import csv
import io
import re
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from natac.api.train import resume, train
from natac.errors import NatacError
from natac.interrupts import stopped_by
from natac.online.auto import AUTO
from natac.online.budget import USUAL_STEPS
from natac.online.other_names import settings_for
from natac.runs import folder
from natac.runs.env_kwargs import from_json, to_json
from natac.runs.files import write_bytes
from natac.runs.folder import PathLike
from natac.settings import COUNT
from natac.simulators.hosts.processes import ChildProcess, available_cores
from natac.simulators.recipe import EnvSource, Wrappers, is_simulator, wrapper_names
from natac.simulators.tracking import read_keys
from natac.training.request import KEEP, read_budget, settle


class Job(NamedTuple):
    """One run of the grid. It is sent whole to a process of its own."""

    env: EnvSource
    env_kwargs: dict[str, Any]
    wrappers: list[str]
    algo: str
    settings: dict[str, Any]
    given: dict[str, Any]
    """Those of them that the user chose."""
    keep: str | None
    steps: int | None
    time: float | None
    track: list[str]
    seed: int
    path: Path

    def is_done(self) -> bool:
        if not (self.path / folder.RECORD).exists():
            folder.check_free(self.path, overwrite=False)
            return False
        record = folder.read_record(self.path)
        # Defaults may have changed since, so only what either side chose has to agree.
        chosen = {*self.given, *record["given"]}
        stored = asdict(settings_for(record["algo"], record["settings"]))
        as_stored = {
            "env": self.env if isinstance(self.env, str) else None,
            "algo": record["algo"] if self.algo == AUTO else self.algo,
            "settings": {name: self.settings.get(name) for name in chosen},
            "path": None,
            "given": record["given"],
            "keep": self.keep or record["keep"],
        }
        record["settings"] = {name: stored.get(name) for name in chosen}
        for key, wanted in (self._asdict() | as_stored).items():
            if record.get(key) != wanted:
                raise NatacError(f"{self.path} was run with other {key}: choose another --out.")
        return bool(record.get("result"))

    def run(self) -> None:
        if (self.path / folder.RECORD).exists():
            resume(self.path, workers=1, env=self.env, trust=True)  # `is_done` has compared it.
        else:
            options = {"algo": self.algo, "steps": self.steps, "seed": self.seed, **self.given}
            options |= {"env_kwargs": self.env_kwargs, "wrapper": self.wrappers}
            options |= {"time": self.time, "track": self.track}
            train(self.env, workers=1, keep=self.keep or "recent", out=self.path, **options)

    def close(self) -> None:
        """Nothing is left open."""


@stopped_by(signal.SIGINT)
def compare(
    env: EnvSource,
    *,
    out: PathLike,
    algo: str | Sequence[str] = "nac,ppo",
    seeds: int = 3,
    steps: int | float | str | None = None,
    time: float | str | timedelta | None = None,
    track: str | Sequence[str] = (),
    keep: str | None = None,
    workers: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrapper: Wrappers = None,
    callback: Callable[[Path, int, int], Any] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train every entry with every seed, and write `results.csv` and `curves.png` in `out`.

    Called again, it picks up where it stopped.

    Args:
        algo: Entries such as "ppo" or "nac-dd:drop=5:steps=2M", in a list or split by commas.
        steps, time: Each run's budget, as for `train`. A timed run has one core.
        track: Entries of `info`, whose totals and last values join the results.
        callback: Called after each run with its folder, the runs done, and the runs in all.
        settings: Apply to every entry.
    """
    from natac.reports.comparison import save_comparison, summarise

    out, kwargs = Path(out), from_json(to_json(dict(env_kwargs or {})))
    wrappers, keep = wrapper_names(wrapper), keep and KEEP.parse("keep", keep)
    if is_simulator(env):
        raise NatacError("Each run makes its own environment: pass its id, or a function.")
    workers = available_cores() if workers is None else COUNT.parse("workers", workers)
    # A comma before a digit belongs to a setting, as in hidden=64,64.
    entries = re.split(r",(?!\d)", algo if isinstance(algo, str) else ",".join(algo))
    grid, keys = {}, read_keys(track)
    for entry in map(str.strip, entries):
        name, own = _read_entry(entry)
        budget = read_budget(own.pop("steps", steps), own.pop("time", time))
        budget["steps"] = budget["steps"] or (None if budget["time"] else USUAL_STEPS)
        asked = {"algo": name, "seed": 0, "env_kwargs": kwargs, "wrappers": wrappers} | budget
        chosen = settle(env, asked, given := settings | own)[1]["settings"]
        stem, limits = re.sub(r"[^\w.-]+", "_", entry), (budget["steps"], budget["time"])
        job = partial(Job, env, kwargs, wrappers, name, chosen, given, keep, *limits, keys)
        grid[entry] = [job(x, out / f"{stem}-seed{x}") for x in range(COUNT.parse("seeds", seeds))]

    jobs = sorted((job for row in grid.values() for job in row), key=lambda job: job.seed)
    waiting = [job for job in jobs if not job.is_done()]
    done = len(jobs) - len(waiting)
    _run_all(waiting, workers, lambda job, n: callback and callback(job.path, done + n, len(jobs)))

    runs = {entry: [job.path for job in row] for entry, row in grid.items()}
    table = [summarise(entry, paths) for entry, paths in runs.items()]
    text = io.StringIO()
    csv.writer(text).writerows([table[0], *(row.values() for row in table)])
    write_bytes(out / "results.csv", text.getvalue().encode())
    save_comparison(runs, env if isinstance(env, str) else "Your environment", out / "curves.png")
    return {"out": str(out), "results": table}


def _read_entry(entry: str) -> tuple[str, dict[str, str]]:
    name, *pairs = entry.split(":")
    if not all("=" in pair for pair in pairs):
        raise NatacError(f"Can't read {entry!r}: write an entry as ppo, or as nac-dd:drop=5.")
    settings = {key.replace("-", "_"): value for key, value in (x.split("=", 1) for x in pairs)}
    if len(settings) < len(pairs):
        raise NatacError(f"{entry!r} gives a setting twice: keep one.")
    return name, settings


def _run_all(jobs: list[Job], workers: int, finished: Callable[[Job, int], Any]) -> None:
    children: list[ChildProcess] = []
    stopping, lock = threading.Event(), threading.Lock()

    def run(job: Job) -> Job:
        with lock:
            if stopping.is_set():
                return job
            children.append(child := ChildProcess(partial(Job, *job)))
        with closing(child):
            child.send("run")
            child.receive()
        return job

    with ThreadPoolExecutor(workers) as pool:
        try:
            for count, future in enumerate(as_completed([pool.submit(run, x) for x in jobs]), 1):
                finished(future.result(), count)
        finally:
            with lock:
                stopping.set()
            for child in children:
                child.stop()

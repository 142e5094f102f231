"""`train` and `resume`: check what was asked, and hand it to a `Training`."""

import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from time import perf_counter
from typing import Any

from natac.api.arguments import Pairs, given
from natac.api.player import Playing, as_player
from natac.api.run import Run, check_stored, load
from natac.errors import NatacError, collecting_notes, import_extra, typed, warn
from natac.interrupts import stopped_by
from natac.online.auto import AUTO, LEARNERS
from natac.online.budget import USUAL_STEPS
from natac.reports.notebook import showing_progress
from natac.runs import folder
from natac.runs.checkpoint import load_checkpoint
from natac.runs.env_kwargs import from_json, to_json
from natac.runs.folder import PathLike
from natac.runs.trust import remember
from natac.settings import COUNT, SEED, flag_name
from natac.simulators.evaluation import EPISODES
from natac.simulators.hosts.cluster import connect
from natac.simulators.recipe import EnvSource, Wrappers, wrapper_names
from natac.simulators.simulator import Simulator
from natac.simulators.tracking import read_keys
from natac.training.bounds import read_bounds
from natac.training.idle_settings import refuse_idle_settings
from natac.training.request import (
    KEEP,
    LogReader,
    facts_of,
    made_with,
    read_budget,
    recipe_of,
    settle,
)
from natac.training.session import Callback, Training

COMMON_SETTINGS = ("gamma", "memory", "envs", "hidden", "eval_every", "updates_per_step")
LOG_FLAGS = [
    *("action", "reward", "episode", "step", "propensity", "terminated", "truncated", "state"),
    *("ignore", "categorical", "quantity", "amount", "minimize", "one_step", "continuing"),
    *("encoding", "decimal", "date_order"),
]


@stopped_by(signal.SIGINT)
@showing_progress()
def train(
    env: EnvSource,
    *,
    algo: str | None = None,
    steps: int | float | str | None = None,
    time: float | str | timedelta | None = None,
    start: Playing | None = None,
    log: Any = None,
    at_most: Pairs | None = None,
    at_least: Pairs | None = None,
    keep: str = "recent",
    eval_episodes: int | str | None = None,
    max_steps: int | str | None = None,
    track: str | Sequence[str] = (),
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    wrapper: Wrappers = None,
    network: Callable[..., Any] | None = None,
    critic: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    gamma: float | None = None,
    memory: bool | None = None,
    envs: int | None = None,
    hidden: Sequence[int] | str | None = None,
    eval_every: int | None = None,
    updates_per_step: float | str | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy from a simulator.

    Args:
        env: An id, module:name, a simulator, or a function that makes one. A simulator is a
            `gymnasium.Env`, a `VectorEnv`, a gymnax environment, or a PettingZoo `ParallelEnv`.
        algo: "auto" by default, which chooses between "nac" and "nac-replay". A trained `start`
            keeps its own.
        steps, time: The run ends at the first of them, such as "200k" or "10m". With neither, it
            takes 1M steps.
        start: A run of `train` or `fit`, whose policy to begin from; or your own controller.
        log: Past steps to learn from as well, in any form that `fit` takes, and with its options
            for the columns. The learner is then "nac-replay".
        at_most, at_least: Bounds on the mean of an episode's total of an entry of `info`, as in
            {"cost": 25} or "cost=25".
        keep: "recent" saves the last policy, unless it scores below what training did and a
            recent one does better. "last" always saves it, and "best" the best of periodic checks.
        eval_episodes, max_steps: The episodes that score the result, and where each is cut. There
            are 20 by default, and with bounds up to 1,000.
        track: Entries of `info` to report, such as "is_success" or "cost".
        seed: With the settings, it decides the policy.
        out, overwrite: The run's folder, by default a new one under runs/; whether to replace it.
        env_kwargs: Arguments for the simulator.
        wrapper: "module:Class" or the class, or a list of them, innermost first.
        workers: Processes that step environments; one per core by default. The policy is the
            same whatever this is.
        ray: The address of a Ray cluster for the workers to run on.
        network, critic: Functions of (shape, outputs, key) that build your own Equinox modules.
        callback: Called with each update's metrics. Returning False stops the run.
        tensorboard: Mirror the metrics in the run's folder.
        gamma, memory, envs, hidden, eval_every, updates_per_step: The commonest settings: the
            discount factor; whether the policy remembers its episode; the simulator's copies; the
            policy's layers; updates between checks; and nac-replay's updates for each step.
        settings: The algorithm's others, which `natac train --settings` lists. With `log`, also
            the names of its columns.

    Returns:
        The run. Its `result` has `return_mean`, and its `policy` can `act`.
    """
    began, settings = perf_counter(), settings | given(locals(), COMMON_SETTINGS)
    began_from = None if start is None else as_player(start, network)
    its_own = began_from and began_from.config["kind"] == "train" and began_from.config["algo"]
    algo = algo or (its_own if its_own and its_own not in LEARNERS else AUTO)
    bounds, columns = (
        read_bounds(at_most, at_least),
        {x: settings.pop(x) for x in LOG_FLAGS if x in settings},
    )
    for name in columns if log is None else ():
        raise NatacError(
            f"{flag_name(name)} is about a log's columns: give --log, or leave it out."
        )
    episodes = eval_episodes if eval_episodes is not None or bounds else EPISODES
    record = {
        "kind": "train",
        "algo": algo,
        **made_with(env, network, critic),
        "env_kwargs": from_json(to_json(dict(env_kwargs or {}))),
        "wrappers": wrapper_names(wrapper),
        **read_budget(USUAL_STEPS if steps is None and time is None else steps, time),
        "start": began_from and str(began_from.path),
        "keep": KEEP.parse("keep", keep),
        "eval_episodes": None if episodes is None else COUNT.parse("eval_episodes", episodes),
        "max_steps": None if max_steps is None else COUNT.parse("max_steps", max_steps),
        "bounds": bounds,
        "log": log is not None,
        "track": list(dict.fromkeys([*read_keys(track), *(name for name, *_ in bounds)])),
        "seed": SEED.parse("seed", seed),
        "given": sorted(settings),
        "tensorboard": tensorboard,
    }
    if tensorboard:
        import_extra("tensorboardX", "tensorboard")
    with collecting_notes() as notes, connect(ray) if ray else nullcontext() as cluster:
        reader = None if log is None else LogReader(log, columns, record, network)
        simulator, settled = settle(env, record, settings, began_from, reader)
        record |= settled
        refuse_idle_settings(record, simulator)
        simulator.check_new_run()
        record |= facts_of(simulator)
        training = Training(
            record,
            simulator,
            workers,
            cluster,
            network,
            critic,
            callback,
            began,
            began_from,
            logged=reader.steps if reader else None,
        )
        del reader  # Its steps are freed once they are stored.
        remember(env, record["env_kwargs"], record["wrappers"])
        with folder.new_run(out, record["env"] or "train", overwrite, record) as path:
            return Run(path, *training.run(path, notes))


@stopped_by(signal.SIGINT)
@showing_progress()
def resume(
    run: PathLike,
    *,
    steps: int | float | str | None = None,
    time: float | str | timedelta | None = None,
    workers: int | None = None,
    ray: str | None = None,
    env: EnvSource | None = None,
    network: Callable[..., Any] | None = None,
    critic: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    **settings: Any,
) -> Run:
    """Carry on from the last checkpoint, to the run's own end, or to a new total of either kind.

    Args:
        env, network, critic: Your own, if the run was trained with them. `env` may be a variant.
        trust: Let a run from elsewhere import the code that it names.

    The other arguments are as for `train`.
    """
    if settings:
        raise NatacError(
            f"A run keeps its settings, so resume takes no {flag_name(next(iter(settings)))}: "
            "leave it out, or train a new run."
        )
    began, path = perf_counter(), Path(run)
    if folder.read_record(path)["kind"] != "train":
        raise NatacError(f"{path} came from natac fit, which has nothing to resume: fit again.")
    with folder.locked(path), folder.moving_in(path), collecting_notes() as notes:
        record = folder.read_record(path)
        if (draft := path / folder.DRAFT).exists():
            command = typed("natac resume", draft)
            warn(f"This is the old run. `{command}` carries on with its replacement.")
        if steps is not None or time is not None:
            asked = read_budget(steps, time)
            for name, total in asked.items():
                if total and record[name] and total < record[name]:
                    least = f"{record[name]:,.0f}{'s' * (name == 'time')}"
                    raise NatacError(f"--{name} is the new total: give at least {least}.")
            unchanged = asked == {name: record[name] for name in asked}
            record |= asked | {"finished": record.get("finished") and unchanged}
        result, total = record.get("result"), record["steps"]
        if result and (record.get("finished") or (total and result["steps"] >= total)):
            return load(path, network=network)
        for name, again in {"env": env, "network": network, "critic": critic}.items():
            if name in record["own"] and again is None:
                raise NatacError(
                    f"{path} was trained with your own {name}: "
                    f"pass it again in Python, as natac.resume(run, {name}=...)."
                )
        not_begun = not (path / folder.CHECKPOINT).exists()
        if not_begun and (path / folder.POLICY).exists():
            raise NatacError(
                f"{path} has lost its {folder.CHECKPOINT}, so it can't go on (its policy still "
                f"works): restore that file, or train a new run with {typed('--start', path)}."
            )
        if not trust:
            check_stored(path, record, env is None or bool(record["env_kwargs"]), True)
        source = record["env"] if env is None else env
        if env is not None and not trust:
            remember(env, record["env_kwargs"], ())
        if (source if isinstance(source, str) else None) != record["env"]:
            warn(
                f"The run began in {record['env'] or 'your own environment'}, and goes on in "
                f"{env if isinstance(env, str) else 'your own environment'}."
            )
        record |= made_with(source, network, critic)
        start = _start_again(record, network) if not_begun and record["start"] else None
        resumed, earlier = (None, 0.0) if not_begun else load_checkpoint(path, network)
        with connect(ray) if ray else nullcontext() as cluster:
            recipe, envs = recipe_of(source, record), record["settings"]["envs"]
            simulator = Simulator(
                source, recipe, envs // (record.get("agents") or 1), record["seed"]
            )
            record |= facts_of(simulator)
            training = Training(
                record,
                simulator,
                workers,
                cluster,
                network,
                critic,
                callback,
                began - earlier,
                start,
                resumed,
            )
            return Run(path, *training.run(path, notes))


def _start_again(record: dict[str, Any], network: Any) -> Run:
    """For a run that stopped before its first checkpoint."""
    if Path(record["start"]).exists():
        return load(record["start"], network=network)
    raise NatacError(
        f"The run stopped before it had taken on its start, {record['start']}: "
        "train it again with --overwrite."
    )

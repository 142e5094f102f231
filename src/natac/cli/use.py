"""The commands that use a stored policy: `eval`, `act` and `collect`."""

import json
from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

import natac
from natac.cli import flags
from natac.cli.fit import add_column_flags, add_outcome_flags, add_spelling_flags
from natac.cli.train import CONTROLLER_HELP, ENV_HELP
from natac.reports import text


def add_commands(commands: Any) -> None:
    examples = "natac eval runs/hopper --episodes 100\n  natac eval runs/visits --log march.csv"
    parser = flags.add_command(commands, "eval", evaluate, examples)
    flags.add_operand(parser, "run", f"the run folder; in a simulator also {CONTROLLER_HELP}")
    flags.add_seed(parser, "the run's own in a simulator, 0 on a log")
    _add_greedy(parser)
    flags.add_json(parser)
    group: Any = parser.add_argument_group("in a simulator")
    group.add_argument("--env", help=f"{ENV_HELP} (default: the run's own)")
    flags.add_env_kwargs(group)
    flags.add_trust(group)
    group.add_argument("--episodes", help="how many to play (default 20)")
    _add_max_steps(group)
    meaning = "report info[KEY]; repeatable (default: what the run tracked)"
    group.add_argument("--track", metavar="KEY", action="append", help=meaning)
    group.add_argument("--video", metavar="FILE", help="film the first episode as .mp4 or .gif")
    group = add_column_flags(parser, "on a log (the roles default to those of the run's own log)")
    group.add_argument(
        "--log", nargs="+", action="extend", help="a log that the policy has not seen"
    )
    group.add_argument("--gamma", help="discount factor (default: the run's own)")
    add_outcome_flags(parser, may_maximize=True)

    example = "natac act runs/visits today.csv --probabilities > advice.csv"
    parser = flags.add_command(commands, "act", act, example)
    flags.add_operand(parser, "run", "the run folder")
    flags.add_operand(parser, "source", "rows with the policy's state columns", metavar="TABLE")
    parser.add_argument("--probabilities", action="store_true", help="add p_<action> columns")
    meaning = "add gain: what the action is expected to add over the logged policy in that row"
    parser.add_argument("--gains", action="store_true", help=meaning)
    meaning = "spread this share of the probability over the open actions, and add propensity"
    parser.add_argument("--explore", metavar="10%", help=meaning)
    _add_greedy(parser)
    flags.add_seed(parser, "none: each row is drawn afresh")
    add_spelling_flags(parser)

    example = "natac collect FrozenLake-v1 --episodes 10k --out lake.csv"
    parser = flags.add_command(commands, "collect", collect, example)
    flags.add_operand(parser, "env", ENV_HELP)
    parser.add_argument("--episodes", required=True, help="how many to play")
    parser.add_argument("--out", required=True, metavar="LOG", help=".csv, .tsv, .parquet, .jsonl")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")
    parser.add_argument("--policy", metavar="RUN", help=f"a run, {CONTROLLER_HELP} (the default)")
    parser.add_argument("--epsilon", help="share of random actions mixed in (default 0)")
    parser.add_argument("--noise", help="on Box actions, in half-ranges, such as 0.1 (default 0)")
    _add_greedy(parser)
    flags.add_seed(parser)
    _add_max_steps(parser)
    flags.add_env_kwargs(parser)
    flags.add_trust(parser)
    flags.add_json(parser)


def _add_greedy(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--greedy", action="store_true", help="take the likeliest action")
    either.add_argument(
        "--sample",
        dest="greedy",
        action="store_false",
        help="sample (default: as the run was scored)",
    )


def _add_max_steps(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-steps", help="cut episodes here (default: the time limit, or else 10,000)"
    )


def evaluate(as_json: bool = False, **options: Any) -> str:
    """Score a policy, in a simulator or on a log."""
    from natac.cli.progress import show_stages

    with show_stages() if "log" in options else nullcontext():
        result = natac.evaluate(**flags.with_env_kwargs(options))
    if as_json:
        return json.dumps(result) + "\n"
    return text.verdict(result) if "verdict" in result else text.evaluation(result)


def act(run: str, **options: Any) -> str:
    """Choose an action for each row of a table, and print it as CSV."""
    from natac.api.act import label_rows
    from natac.logs.write import to_csv

    frames = label_rows(natac.load(run), **options)
    return "".join(to_csv(frame, header=not number) for number, frame in enumerate(frames))


def collect(as_json: bool = False, **options: Any) -> str:
    """Play episodes in a simulator, and write them as a log."""
    result = natac.collect(**flags.with_env_kwargs(options))
    if as_json:
        return json.dumps(result) + "\n"
    line = "Wrote {rows:,} decisions in {episodes:,} episodes, of mean return {return_mean:,.4g}"
    return (line + ", to {log}\n").format(**result)

"""`natac fit`, and the verdict as text."""

import json
from argparse import ArgumentParser
from typing import Any

import natac
from natac.cli import flags
from natac.offline.settings import ALGORITHMS
from natac.reports import text

SOURCES = "CSV, TSV, Excel, Parquet or JSON Lines files, a folder of them, or a Minari dataset"
ROLES = {
    "reward": "what followed from it: a number",
    "episode": "which rows belong together",
    "step": "order within an episode, a number or a time (default: file order)",
    "propensity": "the probability that the logged action had",
    "weight": "a row's sampling weight (no default)",
    "count": "how many identical decisions a row stands for (no default)",
    "terminated": "flags an episode's true end",
    "truncated": "flags an episode that was cut short",
}
NAMES: dict[str, Any] = {"metavar": "A,B", "action": "append"}
CONTEXT: dict[str, tuple[dict[str, Any], str]] = {
    "unit": ({"metavar": "COLUMN"}, "rows that share this id, such as a customer's, count as one"),
    "adjust": (NAMES, "known when deciding: the verdict uses them, and the policy may not"),
    "ignore": (NAMES, "columns to use for nothing, such as what followed the decision"),
}


def add_commands(commands: Any) -> None:
    example = "natac fit visits.csv --episode patient --action dose --reward outcome"
    parser = flags.add_command(commands, "fit", fit, example)
    flags.add_operand(parser, "log", SOURCES, nargs="+")
    parser.add_argument("--algo", help=f"{', '.join(ALGORITHMS)} (default nac)")
    flags.add_seed(parser)
    flags.add_run_folder(parser)
    parser.add_argument("--overwrite", **flags.OVERWRITE)
    flags.add_json(parser)
    group = parser.add_argument_group("the policy")
    meaning = "that action takes at most this share of decisions; repeatable"
    group.add_argument("--limit", action="append", metavar="ACTION=20%", help=meaning)
    group.add_argument("--depth", metavar="N", help="make it a decision tree of at most N levels")
    for flag, example in (("--at-most", "spend=2.5"), ("--at-least", "satisfaction=logged")):
        meaning = f"bound the mean of a column or of cost, per episode, as in {example}; repeatable"
        group.add_argument(flag, action="append", metavar="NAME=X", help=meaning)
    _add_log_flags(parser)
    flags.add_settings(parser, ALGORITHMS)

    example = "natac score mailing.csv --one-step --proposed model_choice"
    parser = flags.add_command(commands, "score", score, example)
    flags.add_operand(parser, "log", SOURCES, nargs="+")
    rule = parser.add_mutually_exclusive_group(required=True)
    rule.add_argument("--proposed", metavar="COLUMN", help="what your rule would do in each row")
    rule.add_argument("--always", metavar="ACTION", help="one action for every row")
    parser.add_argument("--gamma", help="discount factor (default 0.99)")
    flags.add_seed(parser)
    flags.add_json(parser)
    _add_log_flags(parser)


def _add_log_flags(parser: ArgumentParser) -> None:
    group = add_column_flags(parser, "columns (each role defaults to the column of its name)")
    group.add_argument("--state", **NAMES, help="default: every column without a role")
    group.add_argument("--categorical", **NAMES, help="columns whose numbers are labels")
    add_outcome_flags(parser)


def add_outcome_flags(parser: ArgumentParser, may_maximize: bool = False) -> None:
    group = parser.add_argument_group("what counts, and for whom")
    either = group.add_mutually_exclusive_group()
    either.add_argument("--minimize", action="store_true", help="a lower reward is better")
    if may_maximize:
        meaning = "a higher one is (default: as in the run)"
        either.add_argument("--maximize", dest="minimize", action="store_false", help=meaning)
    meaning = "an action's known price, which is taken off the reward; repeatable"
    group.add_argument("--cost", action="append", metavar="ACTION=4.5", help=meaning)
    group.add_argument("--outcomes", **NAMES, help="further results, each estimated for the policy")
    group.add_argument("--by", metavar="COLUMN", help="who gets what, and who gains, in each group")
    group.add_argument("--against", metavar="RUN", help="the gain is over that run's policy")


def add_column_flags(parser: ArgumentParser, title: str) -> Any:
    group = parser.add_argument_group(title)
    meaning = "what was decided: in one column or several: labels, or with --amount numbers"
    group.add_argument("--action", action="append", metavar="COLUMN", help=meaning)
    for role, meaning in ROLES.items():
        group.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    for flag, (form, meaning) in CONTEXT.items():
        group.add_argument(f"--{flag}", **form, help=meaning)
    group.add_argument("--quantity", **NAMES, help="whole numbers that are amounts, not ids")
    group.add_argument(
        "--amount", action="store_true", help="the action is a dose, a price, or several"
    )
    meaning = "rows may lack a reward, at random given the state and the action"
    group.add_argument("--incomplete", action="store_true", help=meaning)
    meaning = "the actions were drawn with fixed probabilities, which their shares give"
    group.add_argument("--randomised", action="store_true", help=meaning)
    group.add_argument("--one-step", action="store_true", help="each row stands alone: a bandit")
    group.add_argument("--continuing", action="store_true", help="the log is one long trajectory")
    add_spelling_flags(group)
    group.add_argument("--date-order", metavar="dmy|mdy|ymd", help="for steps such as 01/02/2024")
    return group


def add_spelling_flags(group: Any) -> None:
    group.add_argument("--encoding", help="the text's encoding (default utf-8)")
    group.add_argument("--decimal", metavar="point|comma", help="for numbers such as 1,234")


def fit(as_json: bool = False, **options: Any) -> str:
    """Learn a policy from a log of past decisions, and say if it beats them."""
    from natac.cli.progress import show_stages

    with show_stages():
        result = natac.fit(**options).result
    if as_json:
        return json.dumps(result) + "\n"
    return f"{text.verdict(result)}\nThe policy is in {result['run']}\n"


def score(as_json: bool = False, **options: Any) -> str:
    """Say if a rule of your own beats the decisions in a log."""
    from natac.cli.progress import show_stages

    with show_stages():
        result = natac.score(**options)
    return json.dumps(result) + "\n" if as_json else text.verdict(result)

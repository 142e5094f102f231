"""`natac fit`, and the verdict as text."""

import json
from argparse import ArgumentParser
from typing import Any

import natac
from natac.cli import flags
from natac.offline.settings import ALGORITHMS
from natac.runs import wording

ROLES = {
    "action": "what was decided: any labels",
    "reward": "what followed from it: a number",
    "episode": "which rows belong together",
    "step": "order within an episode, a number or a time (default: file order)",
    "propensity": "the probability that the logged action had",
    "terminated": "flags an episode's true end",
    "truncated": "flags an episode that was cut short",
}
CONTEXT = {
    "unit": ("COLUMN", "rows that share this id, such as a customer's, are not independent"),
    "adjust": ("A,B", "known when deciding: the verdict uses them, and the policy may not"),
    "ignore": ("A,B", "columns to use for nothing, such as what followed the decision"),
}


def add_commands(commands: Any) -> None:
    example = "natac fit visits.csv --episode patient --action dose --reward outcome"
    parser = flags.add_command(commands, "fit", fit, example)
    sources = "CSV, TSV, Excel, Parquet or JSON Lines files, a folder of them, or a Minari dataset"
    flags.add_operand(parser, "log", sources, nargs="+")
    parser.add_argument("--algo", help=f"{', '.join(ALGORITHMS)} (default nac)")
    flags.add_seed(parser)
    flags.add_run_folder(parser)
    flags.add_json(parser)
    group = add_column_flags(parser, "columns (each role defaults to the column of its name)")
    group.add_argument("--state", metavar="A,B", help="default: every column without a role")
    group.add_argument("--categorical", metavar="A,B", help="columns whose numbers are labels")
    flags.add_settings(parser, ALGORITHMS)


def add_column_flags(parser: ArgumentParser, title: str) -> Any:
    group = parser.add_argument_group(title)
    for role, meaning in ROLES.items():
        group.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    for flag, (metavar, meaning) in CONTEXT.items():
        group.add_argument(f"--{flag}", metavar=metavar, help=meaning)
    group.add_argument("--quantity", metavar="A,B", help="whole numbers that are amounts, not ids")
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
    result = natac.fit(**options).result
    if as_json:
        return json.dumps(result) + "\n"
    return f"{describe_verdict(result)}\nThe policy is in {result['run']}\n"


def describe_verdict(result: dict[str, Any]) -> str:
    rows = wording.estimates(result)
    width = max(len(row[1]) for row in rows)
    lines = [f"Verdict: {result['verdict']}. {wording.headline(result)}", ""]
    lines.append(f"The {wording.unit(result)}, with 95% intervals:")
    lines += [f"  {name:<14} {value:>{width}}   {low} to {high}" for name, value, low, high in rows]
    lines += ["", wording.method(result), wording.coverage(result), wording.CAVEAT, ""]
    if result.get("changes"):
        lines.append(f"About {result['changed_share']:.0%} of decisions change, most of all where:")
        template = "  {where} ({share_of_rows:.1%} of rows): action {action} goes from "
        template += "{logged:.0%} to {policy:.0%}"
        lines += [*(template.format(**change) for change in result["changes"]), ""]
    # A label from the log must not be able to steer the terminal.
    printable = (
        "".join(x if x.isprintable() else " " for x in line)
        for line in lines + wording.log_facts(result)
    )
    return "\n".join(printable) + "\n"

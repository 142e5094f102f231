"""`natac report` and `natac export`."""

from typing import Any

import natac
from natac.cli import flags


def add_commands(commands: Any) -> None:
    parser = flags.add_command(commands, "report", report, "natac report runs/* --out report.html")
    flags.add_operand(parser, "runs", "run folders; several are overlaid", metavar="RUN", nargs="+")
    parser.add_argument("--out", metavar="FILE", help="default report.html")

    parser = flags.add_command(
        commands, "export", export, "natac export runs/hopper --out hop.onnx"
    )
    flags.add_operand(parser, "run", "the run folder")
    parser.add_argument(
        "--out", metavar="FILE", help="default policy.onnx; or rule.sql, for a run with --depth"
    )


def report(runs: list[str], **options: Any) -> str:
    """Write one HTML page about some runs."""
    return f"Wrote {natac.report(*runs, **options)}\n"


def export(**options: Any) -> str:
    """Write a policy as ONNX, or a rule as SQL."""
    return f"Wrote {natac.export(**options)}\n"

"""`natac compare`."""

import json
import sys
from pathlib import Path
from typing import Any

import natac
from natac.cli import flags
from natac.cli.train import ENV_HELP, OTHERS, add_settings
from natac.errors import printable


def add_commands(commands: Any) -> None:
    example = "natac compare Hopper-v5 --algo nac,ppo,nac-dd:drop=1,nac-dd:drop=5 --out grid"
    parser = flags.add_command(commands, "compare", compare, example)
    flags.add_operand(parser, "env", ENV_HELP)
    meaning = "entries ALGO[:SETTING=VALUE…], by commas (default nac,ppo)"
    parser.add_argument("--algo", action="append", help=meaning)
    parser.add_argument("--seeds", help="how many, from 0 (default 3)")
    parser.add_argument("--steps", help="environment steps per run (default 1M)")
    parser.add_argument("--time", help="or a time for each run, such as 2m")
    for flag in ("--keep", "--track"):
        parser.add_argument(flag, **OTHERS[flag])
    parser.add_argument("--workers", help="runs at a time (default: all cores)")
    parser.add_argument("--out", required=True, metavar="DIR", help="name it again to carry on")
    flags.add_env_kwargs(parser)
    flags.add_json(parser)
    add_settings(parser)


def compare(as_json: bool = False, **options: Any) -> str:
    """Train several algorithms over several seeds, and set them side by side."""
    out = printable(options["out"])
    print(f"Each run writes its progress to {out}/*/metrics.csv", file=sys.stderr)
    result = natac.compare(**flags.with_env_kwargs(options), callback=_announce)
    if as_json:
        return json.dumps(result) + "\n"
    width = max(len(row["entry"]) for row in result["results"])
    lines = [f"{'':{width}}  {'steps':>11}  {'seconds':>7}  {'return':>9}  95% interval"]
    for row in result["results"]:
        interval = "" if row["low"] is None else f"{row['low']:,.1f} to {row['high']:,.1f}"
        numbers = "{steps:11,}  {seconds:7,.0f}  {return_mean:9,.1f}".format(**row)
        lines.append(f"{row['entry']:{width}}  {numbers}  {interval}")
        if tracked := [
            (x, row[x]) for x in row if x.endswith(("_total", "_last")) and row[x] is not None
        ]:
            lines.append(
                f"{'':{width}}  {printable(', '.join(f'{x} {y:,.3g}' for x, y in tracked))}"
            )
    return "\n".join([*lines, f"results.csv and curves.png are in {result['out']}", ""])


def _announce(run: Path, done: int, total: int) -> None:
    print(f"{done}/{total} runs done: {printable(str(run))}", file=sys.stderr)

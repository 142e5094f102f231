"""`natac train` and `natac resume`."""

import json
from argparse import SUPPRESS, Action, ArgumentParser
from typing import Any

import natac
from natac.cli import flags
from natac.online.auto import AUTO
from natac.online.other_names import OURS, settings_for
from natac.online.settings import ALGORITHMS
from natac.reports import text
from natac.settings import flag_name

ENV_HELP = "a Gymnasium id, module:Id or module:function"
CONTROLLER_HELP = "module:function, or random"
OTHERS: dict[str, dict[str, Any]] = {
    "--log": {
        "nargs": "+",
        "action": "extend",
        "help": "past steps to learn from too, with fit's flags for their columns",
    },
    "--at-most": {
        "metavar": "KEY=X",
        "action": "append",
        "help": "bound the mean of an episode's total of info[KEY]; repeatable",
    },
    "--at-least": {"metavar": "KEY=X", "action": "append", "help": "the same, from below"},
    "--keep": {"metavar": "recent|last|best", "help": "which policy to save (default recent)"},
    "--track": {"metavar": "KEY", "action": "append", "help": "add info[KEY] to the metrics"},
    "--eval-episodes": {
        "metavar": "N",
        "help": "episodes that score the result (default 20; more with bounds)",
    },
    "--max-steps": {"metavar": "N", "help": "where to cut each of those episodes"},
    "--workers": {"help": "sampling processes (default: one per core)"},
    "--ray": {"metavar": "ADDRESS", "help": "run them on the Ray cluster at HOST:PORT"},
    "--overwrite": flags.OVERWRITE,
    "--tensorboard": {"action": "store_true", "help": "also log to RUN/tensorboard"},
}
"""Only named in `--help`, which fits one screen. `--settings` explains them."""


LOG_COLUMNS: dict[str, dict[str, Any]] = {
    **{
        x: {}
        for x in (
            "reward",
            "episode",
            "step",
            "propensity",
            "terminated",
            "truncated",
            "encoding",
            "decimal",
            "date_order",
        )
    },
    **{x: {"action": "append"} for x in ("action", "state", "ignore", "categorical", "quantity")},
    **{x: {"action": "store_true"} for x in ("amount", "minimize", "one_step", "continuing")},
}
"""Those of fit's flags that say how to read --log."""


def add_commands(commands: Any) -> None:
    parser = flags.add_command(commands, "train", train, "natac train Hopper-v5 --steps 1M")
    flags.add_operand(parser, "env", ENV_HELP)
    parser.add_argument("--algo", help="auto (default), nac, nac-replay, or see --settings")
    parser.add_argument("--steps", help="environment steps, such as 200k (default 1M)")
    parser.add_argument("--time", help="or end on time, such as 10m")
    parser.add_argument("--start", metavar="RUN", help="begin from a run, or module:function")
    flags.add_seed(parser)
    flags.add_run_folder(parser)
    flags.add_env_kwargs(parser)
    _add_others(parser, listed=False)
    for name, options in LOG_COLUMNS.items():
        parser.add_argument(flag_name(name), help=SUPPRESS, **options)
    flags.add_json(parser)
    add_settings(parser, f"explain the algorithm's flags, and {', '.join(OTHERS)}")

    parser = flags.add_command(commands, "resume", resume, "natac resume runs/hopper --steps 2M")
    flags.add_operand(parser, "run", "the run folder")
    parser.add_argument("--steps", metavar="TOTAL", help="a larger total, to extend the run")
    parser.add_argument("--time", metavar="TOTAL", help="or a total time, such as 20m")
    for flag in ("--workers", "--ray"):
        parser.add_argument(flag, **OTHERS[flag])
    flags.add_trust(parser)
    flags.add_json(parser)


def add_settings(
    parser: ArgumentParser, help: str = "list an algorithm's settings, such as --gamma"
) -> None:
    """They are listed only on request. Other tools' names are let in, to be answered."""
    ours = {flag_name(name) for cls in ALGORITHMS.values() for name in cls.flags()}
    parser.add_argument("--memory", action="store_true", help="the policy remembers its episode")
    for flag in sorted(ours - {"--memory"}):
        parser.add_argument(flag, help=SUPPRESS)
    for name in OURS:
        parser.add_argument(*{flag_name(name), f"--{name}"}, nargs="?", help=SUPPRESS)
    parser.add_argument(
        "--settings",
        action=_ListSettings,
        nargs="?",
        choices=[AUTO, *ALGORITHMS],
        metavar="ALGO",
        help=help,
    )


class _ListSettings(Action):
    def __call__(self, parser: Any, given: Any, algo: Any, flag: Any = None) -> None:
        algo = algo if algo in ALGORITHMS else vars(given).get("algo", AUTO)
        algo = "nac" if algo == AUTO else algo
        others = (
            f"The algorithms are {', '.join(ALGORITHMS)}. The default, {AUTO}, chooses between "
            "the first two, and takes nac if you give one of its settings."
        )
        page = type(parser)(usage=f"{parser.prog} ENV --algo {algo}", add_help=False, epilog=others)
        _add_others(page, listed=parser.prog.endswith("train"))
        flags.add_settings(page, {algo: type(settings_for(algo, {}))})
        page.print_help()
        parser.exit()


def _add_others(parser: ArgumentParser, listed: bool) -> None:
    for flag, options in OTHERS.items():
        parser.add_argument(flag, **options if listed else options | {"help": SUPPRESS})


def train(as_json: bool = False, **options: Any) -> str:
    """Learn a policy from a simulator."""
    from natac.cli.progress import show_progress

    with show_progress():
        run = natac.train(**flags.with_env_kwargs(options))
    return _describe(run, as_json)


def resume(as_json: bool = False, **options: Any) -> str:
    """Carry on with a run that stopped, or extend one."""
    from natac.cli.progress import show_progress

    with show_progress():
        run = natac.resume(**options)
    return _describe(run, as_json)


def _describe(run: "natac.Run", as_json: bool) -> str:
    return json.dumps(run.result) + "\n" if as_json else text.training(run.config, run.path)

"""`natac train` and `natac resume`."""

import json
from argparse import SUPPRESS, Action, ArgumentParser
from typing import Any

import natac
from natac.cli import flags
from natac.online.other_names import OURS, settings_for
from natac.online.settings import ALGORITHMS
from natac.settings import flag_name

ENV_HELP = "a Gymnasium id, module:Id or module:function"


def add_commands(commands: Any) -> None:
    parser = flags.add_command(commands, "train", train, "natac train Hopper-v5 --steps 1M")
    flags.add_operand(parser, "env", ENV_HELP)
    parser.add_argument("--algo", help="nac (default), nac-replay, ppo, or see --settings")
    parser.add_argument("--steps", help="environment steps, such as 200k (default 1M)")
    flags.add_seed(parser)
    _add_workers(parser)
    flags.add_run_folder(parser)
    flags.add_env_kwargs(parser)
    parser.add_argument("--tensorboard", action="store_true", help="also log to RUN/tensorboard")
    flags.add_json(parser)
    add_settings(parser)

    parser = flags.add_command(commands, "resume", resume, "natac resume runs/hopper --steps 2M")
    flags.add_operand(parser, "run", "the run folder")
    parser.add_argument("--steps", metavar="TOTAL", help="a larger total, to extend the run")
    _add_workers(parser)
    flags.add_json(parser)


def add_settings(parser: ArgumentParser) -> None:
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
        choices=list(ALGORITHMS),
        metavar="ALGO",
        help="list an algorithm's settings, such as --gamma",
    )


class _ListSettings(Action):
    def __call__(self, parser: Any, given: Any, algo: Any, flag: Any = None) -> None:
        algo = algo if algo in ALGORITHMS else vars(given).get("algo", "nac")
        others = f"The algorithms are {', '.join(ALGORITHMS)}."
        page = type(parser)(usage=f"{parser.prog} ENV --algo {algo}", add_help=False, epilog=others)
        flags.add_settings(page, {algo: type(settings_for(algo, {}))})
        page.print_help()
        parser.exit()


def _add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", help="sampling processes (default: one per core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="run them on the Ray cluster at HOST:PORT")


def train(as_json: bool = False, **options: Any) -> str:
    """Learn a policy from a simulator."""
    from natac.cli.progress import show_progress

    with show_progress() as callback:
        run = natac.train(**flags.with_env_kwargs(options), callback=callback)
    return _describe(run, as_json)


def resume(as_json: bool = False, **options: Any) -> str:
    """Carry on with a run that stopped, or extend one."""
    from natac.cli.progress import show_progress

    with show_progress() as callback:
        run = natac.resume(**options, callback=callback)
    return _describe(run, as_json)


def _describe(run: "natac.Run", as_json: bool) -> str:
    result = run.result
    if as_json:
        return json.dumps(result) + "\n"
    text = (
        f"Return {result['return_mean']:,.1f} ± {result['return_std']:,.1f} on 20 fresh episodes, "
        f"after {result['steps']:,} steps of {result['algo']} in {result['seconds']:,.0f} s.\n"
    )
    if run.config["settings"].get("drop") == "auto":
        text += f"--drop auto chose M = {result['drop']}.\n"
    return f"{text}The policy and its learning curve are in {run.path}\n"

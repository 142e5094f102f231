"""A result as plain text, for a terminal or a notebook."""

from pathlib import Path
from typing import Any

from natac.errors import printable
from natac.reports import effects, rules, wording
from natac.reports.recommendation import recommend


def training(record: dict[str, Any], path: Path) -> str:
    result = record["result"]
    episodes = record["eval_episodes"] or len(result["returns"])
    played = f"{episodes:,} fresh episode{'s' * (episodes > 1)}"
    played += f" of at most {record['max_steps']:,} steps" if record["max_steps"] else ""
    lines = [
        f"Return {result['return_mean']:,.1f} ± {result['return_std']:,.1f} on {played}, "
        f"after {result['steps']:,} steps of {result['algo']} in {result['seconds']:,.0f} s."
    ]
    lines = _with_bounds(result, *lines)
    lines += _episodes(result)
    if result.get("bounds") and not result["greedy"]:
        lines.append("The policy samples its actions, and these figures are for that.")
    if "kept_steps" in result:
        lines.append(f"--keep {record['keep']} chose the policy of step {result['kept_steps']:,}.")
    if record["settings"].get("drop") == "auto":
        lines.append(f"--drop auto chose M = {result['drop']}.")
    return "\n".join([*lines, f"The policy and its learning curve are in {path}\n"])


def bounds(result: dict[str, Any]) -> list[tuple[bool, str]]:
    """Of a simulator's result: whether each holds, and a sentence."""
    return [
        (
            x["holds"],
            f"The bound on {x['outcome']}, {x['side'].replace('_', ' ')} {x['bound']:,.10g}, "
            f"{effects.STATUS[x['holds'], x['sure']]}: an episode's total is {x['value']:,.4g} "
            f"({x['low']:,.4g} to {x['high']:,.4g}).",
        )
        for x in result.get("bounds", [])
    ]


def evaluation(result: dict[str, Any]) -> str:
    first = "Return {return_mean:,.6g} ± {return_std:,.3g} on {episodes:,} episodes."
    return "\n".join([*_with_bounds(result, first.format(**result)), *_episodes(result), ""])


def _with_bounds(result: dict[str, Any], line: str) -> list[str]:
    """A missed bound comes before all else."""
    said = bounds(result)
    return [*(x for holds, x in said if not holds), line, *(x for holds, x in said if holds)]


def _episodes(result: dict[str, Any]) -> list[str]:
    """A return alone can flatter a policy that ends its episodes at once."""
    lines = []
    if "length_mean" in result:
        share, length = result["terminated_share"], result["length_mean"]
        ending = {0: "all ran out of time", 1: "the simulator ended all of them"}.get(
            share, f"the simulator ended {share:.0%} of them, and the rest ran out of time"
        )
        lines.append(f"They last {length:,.{int(length < 100)}f} steps on average: {ending}.")
    bounded = {x["outcome"] for x in result.get("bounds", [])}
    for key, last in (x for x in result.get("tracked", {}).items() if x[0] not in bounded):
        total = result.get("outcomes", {}).get(key, {}).get("total")
        means = {"at the last step": last, "in total over an episode": total}
        if known := [f"{mean:.3g} {when}" for when, mean in means.items() if mean is not None]:
            lines.append(f"Their mean {key} is {', and '.join(known)}.")
    if (at_random := result.get("random_return")) is not None:
        lines.append(f"Random play gets {at_random:,.{1 if abs(at_random) >= 10 else 3}f}.")
    return lines


def verdict(result: dict[str, Any]) -> str:
    rows, advice = wording.estimates(result), recommend(result)
    names, values = max(len(x.name) for x in rows), max(len(x.value) for x in rows)
    lines = [f"Verdict: {result['verdict']}. {wording.headline(result)}"]
    lines += [f"{advice.title}. {advice.reason}", *(text for _, text in effects.bounds(result))]
    lines += ["", f"{wording.unit(result)}, with 95% intervals:"]
    lines += [f"  {x.name:<{names}}  {x.value:>{values}}   {x.low} to {x.high}" for x in rows]
    lines += [*filter(None, [wording.single_action(result)]), ""]
    for table in (
        effects.amounts,
        effects.outcomes,
        effects.actions,
        effects.groups,
        effects.moves,
    ):
        lines += effects.as_text(table(result))
    about = [*filter(None, [rules.given_up(result), *rules.limits(result), rules.sampling(result)])]
    if "explanation" in result:
        about = [rules.introduction(result), *rules.table(result), *about]
    lines += [*about, ""] if about else []
    lines += [
        *filter(
            None, (x(result) for x in (wording.method, wording.coverage, wording.hidden_cause))
        ),
        "",
    ]
    return "\n".join(map(printable, lines + wording.log_facts(result))) + "\n"

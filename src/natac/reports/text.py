"""A result as plain text, for a terminal or a notebook."""

from pathlib import Path
from typing import Any

from natac.errors import printable
from natac.reports import effects, rules, wording
from natac.reports.recommendation import recommend


def training(record: dict[str, Any], path: Path) -> str:
    result, episodes = record["result"], record["eval_episodes"]
    played = f"{episodes:,} fresh episode{'s' * (episodes > 1)}"
    played += f" of at most {record['max_steps']:,} steps" if record["max_steps"] else ""
    lines = [
        f"Return {result['return_mean']:,.1f} ± {result['return_std']:,.1f} on {played}, "
        f"after {result['steps']:,} steps of {result['algo']} in {result['seconds']:,.0f} s."
    ]
    for key, last in result.get("tracked", {}).items():
        total = result.get("outcomes", {}).get(key, {}).get("total")
        means = {"at the last step": last, "in total over an episode": total}
        if known := [f"{mean:.3g} {when}" for when, mean in means.items() if mean is not None]:
            lines.append(f"Their mean {key} is {', and '.join(known)}.")
    if "kept_steps" in result:
        lines.append(f"--keep {record['keep']} chose the policy of step {result['kept_steps']:,}.")
    if record["settings"].get("drop") == "auto":
        lines.append(f"--drop auto chose M = {result['drop']}.")
    return "\n".join([*lines, f"The policy and its learning curve are in {path}\n"])


def verdict(result: dict[str, Any]) -> str:
    rows, advice = wording.estimates(result), recommend(result)
    names, values = max(len(x.name) for x in rows), max(len(x.value) for x in rows)
    lines = [f"Verdict: {result['verdict']}. {wording.headline(result)}"]
    lines += [f"{advice.title}. {advice.reason}", *(text for _, text in effects.bounds(result))]
    lines += ["", f"{wording.unit(result)}, with 95% intervals:"]
    lines += [f"  {x.name:<{names}}  {x.value:>{values}}   {x.low} to {x.high}" for x in rows]
    lines += [*filter(None, [wording.single_action(result)]), ""]
    for table in (effects.outcomes, effects.actions, effects.groups, effects.moves):
        lines += effects.as_text(table(result))
    about = [*filter(None, [rules.given_up(result), *rules.limits(result), rules.sampling(result)])]
    if "explanation" in result:
        about = [rules.introduction(result), *rules.table(result), *about]
    lines += [*about, ""] if about else []
    lines += [wording.method(result), wording.coverage(result), wording.hidden_cause(result), ""]
    return "\n".join(map(printable, lines + wording.log_facts(result))) + "\n"

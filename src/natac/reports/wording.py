"""A verdict in plain words, for the terminal and the report alike.

A stored result may lack the keys that later releases added.
"""

from typing import Any, NamedTuple

from natac.reports.measures import Interval, Measure, Result, action_name, shown


class Figures(NamedTuple):
    key: str
    name: str
    interval: Interval
    value: str
    low: str
    high: str


def rival_name(result: Result) -> str:
    """What the gain is over."""
    against = result.get("against")
    return f"the policy in {against['run']}" if against else "the logged policy"


def is_estimated(result: Result) -> bool:
    return bool(result.get("is_estimated", True))


def headline(result: Result) -> str:
    rival = rival_name(result) if result.get("against") else "the logged one"
    if result["verdict"] == "better":
        return f"The new policy beats {rival}: the gain's whole interval is above 0."
    if result["verdict"] == "worse":
        return f"The new policy is worse than {rival}: the gain's whole interval is below 0."
    if result["held_back"]:
        is_bound = any(x["sure"] and not x["holds"] for x in result.get("bounds", []))
        lead = "The gain does not count" if is_bound else "These figures can't be relied on"
        lead = lead if is_estimated(result) else "The new policy has no estimate"
        return f"{lead}: {result['held_back']}."
    if result["gain"]["low"] > 0 or result["gain"]["high"] < 0:
        return "The gain is too small, beside the values, to be told from rounding."
    return f"This log can't tell the new policy from {rival}: the gain's interval holds 0."


def single_action(result: Result) -> str:
    """Whether the policy is worth more than doing one thing for everyone."""
    if not result.get("single_action") or result["held_back"]:
        return ""
    action, gain = result["single_action"]["action"], result["gain_over_single_action"]
    if result.get("always") == action:
        return "No other single action looks better."
    within = " within the limits" if result.get("limits") or result.get("bounds") else ""
    rival = f"always choosing {_quoted(action)}, the best single action{within}"
    if len(picks := _picks(result)) > 1:
        rival = f"the single action that looks best{within} ({' or '.join(map(_quoted, picks))})"
    if gain["low"] > 0:
        return f"It beats {rival}."
    if gain["high"] < 0:
        return f"It does worse than {rival}."
    return f"It does no better, as far as this log shows, than {rival}."


def _quoted(label: Any) -> str:
    return repr(label) if isinstance(label, str) else shown(label)


def _picks(result: Result) -> list[Any]:
    """Each fold scores the action that the others found best, and they may disagree."""
    single = result["single_action"]
    return list(dict.fromkeys([single["action"], *single.get("by_fold", [])]))


def rests_on_estimates(result: Result) -> bool:
    """Of the propensities. With --against, only the rows that its run has not seen count."""
    against = result.get("against") or {}
    return result["logging_policy"] == "estimated" and not against.get("has_propensities")


def hidden_cause(result: Result) -> str:
    if not is_estimated(result):
        return ""
    if result["logging_policy"] == "randomised":
        return "The verdict rests on the actions having been drawn with fixed probabilities."
    if not rests_on_estimates(result) and result["setting"] == "one-step":
        return "The verdict rests on the log's propensities being the true ones."
    if not result.get("hidden_cause"):
        return "No log can rule out a cause of the logged actions that is missing from it."
    text = (
        "A cause that is missing from the log could undo this verdict if it moved the odds of an "
        f"action by a factor of {result['hidden_cause']:.3g} or more."
    )
    if column := result["strongest_column"]:
        strongest = " The strongest logged column, {column!r}, moves them by {odds_ratio:.3g}."
        text += strongest.format(**column)
    return text


def unit(result: Result) -> str:
    return Measure.of(result).title + "; lower is better" * result.get("minimize", False)


def estimates(result: Result) -> list[Figures]:
    """With --against, the first three are from the rows that its run has not seen."""
    found = {key: result[key] for key in ("policy", "logged", "gain")}
    names = {"policy": "new policy", "logged": "logged policy", "gain": "gain"}
    if not is_estimated(result):
        texts = Measure.of(result).texts(found["logged"])
        return [Figures("logged", names["logged"], found["logged"], *texts)]
    if against := result.get("against"):
        found |= {"policy": against["policy"], "logged": against}
        names["logged"] = against["run"][-30:]
    elif result.get("single_action"):
        first, *others = _picks(result)
        names["single_action"] = (
            "best single action"
            if others
            else f"always {action_name(result, first)[:40].removeprefix('action ')}"
        )
        names["gain_over_single_action"] = f"gain over {names['single_action']}"
        found |= {key: result[key] for key in ("single_action", "gain_over_single_action")}
    measure = Measure.of(result)
    names = {
        key: x + ", in points" * ("gain" in key and measure.unit == "%") for key, x in names.items()
    }
    return [
        Figures(key, name, found[key], *measure.texts(found[key], result["gain"], "gain" in key))
        for key, name in names.items()
    ]


def method(result: Result) -> str:
    if not is_estimated(result):
        return "The logged policy's figure is the mean of its episodes."
    text = f"The estimate is by {result['estimator']}".replace("by doubly", "doubly")
    text += f", with {result['models']}" if "models" in result else ""
    if not result["cross_fitted"]:
        return f"{text}. It holds only if the policy did not learn from these rows."
    return (
        f"{text}, and cross-fitted: no episode scores a policy that saw it. "
        "The saved policy was then fitted to the whole log."
    )


def coverage(result: Result) -> str:
    if not is_estimated(result):
        return ""
    return (
        f"The log covers {1 - result['thin_share']:.1%} of the new policy's decisions. "
        f"The estimate weighs like {result['effective_rows']:,.0f} equal rows."
    )


def log_facts(result: Result) -> list[str]:
    facts = [f"Read {result['rows']:,} decisions"]
    facts[0] += f" in {result['episodes']:,} episodes." if result["setting"] == "episodes" else "."
    for kind in ("quantities", "categories"):
        if result[kind]:
            facts.append(f"State {kind}: {', '.join(result[kind])}.")
    if result.get("adjusted"):
        facts.append(f"The verdict also adjusts for: {', '.join(result['adjusted'])}.")
    if result.get("unit"):
        facts.append(f"Rows that share a {result['unit']} count as one unit.")
    if result.get("weight"):
        facts.append(f"Every figure is weighted by {result['weight']}.")
    if result.get("count"):
        facts.append(f"Each row stands for as many decisions as {result['count']} says.")
    if costs := ", ".join(f"{x['action']} {x['cost']:.10g}" for x in result.get("costs", [])):
        facts.append(f"Costs, which count against {result['reward']}: {costs}.")
    if gaps := ", ".join(f"{n:,} in {name}" for name, n in result.get("incomplete", {}).items()):
        facts.append(f"Results taken as missing at random, given the state and the action: {gaps}.")
    if result["missing"]:
        counts = ", ".join(f"{count:,} in {name}" for name, count in result["missing"].items())
        facts.append(f"Missing values, modelled as missing: {counts}.")
    if result["closing_rows"]:
        facts.append(f"Closing observations of episodes cut short: {result['closing_rows']:,}.")
    if result["rows_without_outcome"]:
        facts.append(
            "Last rows with no known outcome, which serve only as next states: "
            f"{result['rows_without_outcome']:,}."
        )
    if result["logging_policy"] == "estimated" and result.get("rows_without_propensity"):
        facts.append(
            f"{result['rows_without_propensity']:,} rows have no propensity, so their logging "
            "policy was estimated."
        )
    elif result["logging_policy"] == "estimated":
        facts.append("The log has no propensities, so the logging policy was estimated.")
    if result.get("features", {}).get("kind") == "boosted":
        facts.append("The policy was learned with boosted trees and ridge regression.")
    elif result.get("features", {}).get("kind") == "neural":
        facts.append("The policy was learned with neural networks.")
    elif "features" in result:
        facts.append("Features: {size:,}, {kind}.".format(**result["features"]))
    if "n_step" in result.get("last_iteration", {}):
        text = "The critic ended at n = {n_step} with step size {critic_step_size:.2g}."
        facts.append(text.format(**result["last_iteration"]))
    return facts

"""A verdict in plain words, for the terminal and the report alike.

A stored result may lack the keys that later releases added.
"""

import math
from typing import Any, NamedTuple

Result = dict[str, Any]


class Figures(NamedTuple):
    key: str
    name: str
    value: str
    low: str
    high: str


def headline(result: Result) -> str:
    if result["verdict"] == "better":
        return "The new policy beats the logged one: the gain's whole interval is above 0."
    if result["verdict"] == "worse":
        return "The new policy is worse than the logged one: the gain's whole interval is below 0."
    if result["held_back"]:
        return f"These figures can't be relied on: {result['held_back']}."
    if result["gain"]["low"] > 0 or result["gain"]["high"] < 0:
        return "The gain is too small, beside the values, to be told from rounding."
    return "This log can't tell the new policy from the logged one: the gain's interval holds 0."


def single_action(result: Result) -> str:
    """Whether the policy is worth more than doing one thing for everyone."""
    if not result.get("single_action") or result["held_back"]:
        return ""
    action, gain = result["single_action"]["action"], result["gain_over_single_action"]
    if result.get("always") == action:
        return "No other single action looks better."
    within = " within the limits" if result.get("limits") else ""
    rival = f"always choosing {action!r}, the best single action{within}"
    if len(picks := _picks(result)) > 1:
        rival = f"the single action that looks best{within} ({' or '.join(map(repr, picks))})"
    if gain["low"] > 0:
        return f"It beats {rival}."
    if gain["high"] < 0:
        return f"It does worse than {rival}."
    return f"It does no better, as far as this log shows, than {rival}."


def _picks(result: Result) -> list[Any]:
    """Each fold scores the action that the others found best, and they may disagree."""
    single = result["single_action"]
    return list(dict.fromkeys([single["action"], *single.get("by_fold", [])]))


def hidden_cause(result: Result) -> str:
    if result["logging_policy"] != "estimated" and result["setting"] == "one-step":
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
    if result["setting"] == "one-step":
        return "reward per decision"
    start = "from a typical logged state" if result["setting"] == "continuing" else "per episode"
    return f"discounted return {start} (γ = {result['gamma']:g})"


def style_of(result: Result) -> str:
    """The digits that the gain's interval supports, and that show the sign of its ends."""
    gain = result["gain"]
    ends = [abs(gain[end]) for end in ("low", "high") if gain["low"] > 0 or gain["high"] < 0]
    finest = min([max((gain["high"] - gain["low"]) / 10, abs(gain["value"]) * 1e-3), *ends])
    largest = max(abs(result[key]["value"]) for key in ("policy", "logged", "gain"))
    digits = max(-math.floor(math.log10(max(finest, largest * 1e-8))), 0) if largest else 3
    return f",.{digits}f" if digits <= 10 else ".3g"


def estimates(result: Result) -> list[Figures]:
    names = {"policy": "new policy", "logged": "logged policy", "gain": "gain"}
    if result.get("single_action"):
        first, *others = _picks(result)
        names["single_action"] = "a fold's best action" if others else f"always {str(first)[:30]}"
        names["gain_over_single_action"] = f"gain over {names['single_action']}"
    style = style_of(result)

    def figures(key: str) -> list[str]:
        sign = "+" if "gain" in key else ""
        return [format(result[key][x], sign + style) for x in ("value", "low", "high")]

    return [Figures(key, name, *figures(key)) for key, name in names.items()]


def method(result: Result) -> str:
    text = f"The estimate is by {result['estimator']}".replace("by doubly", "doubly")
    text += f", with {result['models']}" if "models" in result else ""
    if not result["cross_fitted"]:
        return f"{text}. It holds only if the policy did not learn from these rows."
    return (
        f"{text}, and cross-fitted: no episode scores a policy that saw it. "
        "The saved policy was then fitted to the whole log."
    )


def coverage(result: Result) -> str:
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
    if result["logging_policy"] == "estimated":
        facts.append("The log has no propensities, so the logging policy was estimated.")
    if result.get("features", {}).get("kind") == "boosted":
        facts.append("The policy was learned with boosted trees and ridge regression.")
    elif "features" in result:
        facts.append("Features: {size:,}, {kind}.".format(**result["features"]))
    if "n_step" in result.get("last_iteration", {}):
        text = "The critic ended at n = {n_step} with step size {critic_step_size:.2g}."
        facts.append(text.format(**result["last_iteration"]))
    return facts

"""A verdict in plain words, for the terminal and the report alike."""

import math
from typing import Any

Result = dict[str, Any]
CAVEAT = "No log can rule out a cause of the logged actions that is missing from the state."


def headline(result: Result) -> str:
    if result["verdict"] == "better":
        return "The new policy beats the logged one: the gain's whole interval is above 0."
    if result["verdict"] == "worse":
        return "The new policy is worse than the logged one: the gain's whole interval is below 0."
    if result["held_back"]:
        return f"The gain's interval leaves out 0, but {result['held_back']}."
    return "This log can't tell the new policy from the logged one: the gain's interval holds 0."


def unit(result: Result) -> str:
    if result["setting"] == "one-step":
        return "reward per decision"
    start = "from a typical logged state" if result["setting"] == "continuing" else "per episode"
    return f"discounted return {start} (γ = {result['gamma']:g})"


def estimates(result: Result) -> list[tuple[str, str, str, str]]:
    """Name, value, low and high, to the digits that the gain's interval supports."""
    width = result["gain"]["high"] - result["gain"]["low"]
    digits = min(max(1 - math.floor(math.log10(width)), 0), 8) if width > 0 else 3
    rows = []
    for key, name in (("policy", "new policy"), ("logged", "logged policy"), ("gain", "gain")):
        sign = "+" if key == "gain" else ""
        value, low, high = (f"{result[key][x]:{sign},.{digits}f}" for x in ("value", "low", "high"))
        rows.append((name, value, low, high))
    return rows


def method(result: Result) -> str:
    text = f"The estimate is by {result['estimator']}".replace("by doubly", "doubly")
    if not result["cross_fitted"]:
        return f"{text}, on episodes that the policy never saw."
    return (
        f"{text}, cross-fitted: no episode scores a policy that saw it. "
        "The saved policy was then fitted to the whole log."
    )


def coverage(result: Result) -> str:
    return (
        f"{result['thin_share']:.1%} of the new policy's decisions rest on state-actions that the "
        f"log barely covers. The estimate weighs like {result['effective_rows']:,.0f} equal rows."
    )


def log_facts(result: Result) -> list[str]:
    facts = [f"Read {result['rows']:,} decisions"]
    facts[0] += f" in {result['episodes']:,} episodes." if result["setting"] == "episodes" else "."
    for kind in ("quantities", "categories"):
        if result[kind]:
            facts.append(f"State {kind}: {', '.join(result[kind])}.")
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
    if "features" in result:
        facts.append("Features: {size:,}, {kind}.".format(**result["features"]))
    if "n_step" in result.get("last_iteration", {}):
        text = "The critic ended at n = {n_step} with step size {critic_step_size:.2g}."
        facts.append(text.format(**result["last_iteration"]))
    return facts

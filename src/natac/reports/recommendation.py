"""What to do about a verdict, and the chief risk in doing it."""

from statistics import NormalDist
from typing import NamedTuple

from natac.reports import effects, wording
from natac.reports.measures import Interval, Measure, Result, as_change, percent, rounded_up

OUT_OF_REACH = 50
"""A test of so many times the log's size is no next step."""
WORTH_THE_RULES = 0.25
"""Of the gain. Where a policy seems to add less to the best single action, that will do."""
NOTABLY_THIN = 0.05


class Recommendation(NamedTuple):
    kind: str
    """use, single action, test or keep"""
    title: str
    reason: str


def recommend(result: Result) -> Recommendation:
    gain, current = result["gain"], wording.rival_name(result)
    keep = f"Keep {current}"
    for bound in (x for x in result.get("bounds", []) if x["sure"] and not x["holds"]):
        return Recommendation("keep", keep, f"The new one breaks its bound on {bound['outcome']}.")
    if _single_action_will_do(result):
        single = result["single_action"]
        reason = _effect(result, single["gain"], single, result["logged"])
        if result.get("always") is None:
            reason += " Choosing row by row does no better, as far as this log shows."
        return Recommendation(
            "single action", f"Give everyone {_action(result, single['action'])}", reason
        )
    new, old = (
        (result["against"]["policy"], result["against"])
        if result.get("against")
        else (result["policy"], result["logged"])
    )
    if result["verdict"] == "better" and result.get("always") is not None:
        title = f"Give everyone {_action(result, result['always'])}"
        return Recommendation("single action", title, _effect(result, gain, new, old))
    if result["verdict"] == "better":
        return Recommendation("use", "Use the new policy", _effect(result, gain, new, old))
    if result["verdict"] == "worse":
        return Recommendation("keep", keep, _effect(result, gain, new, old, "The new policy"))

    measure, size = Measure.of(result), result.get("test_size")
    seems = f"it seems to change {_named(measure)} by {measure.change(as_change(result, gain))}"
    reason = f"This log can't settle whether the new policy is better: {seems}."
    if result["held_back"]:
        reason = "This log can't settle whether the new policy is better, for the reason below."
    things = "decisions" if result["setting"] == "one-step" else "episodes"
    if size and size <= OUT_OF_REACH * result["episodes"]:
        reason += (
            f" Split the {things} evenly, at random, between it and {current}. If the gain is as "
            "estimated, such a test shows it 4 times in 5."
        )
        return Recommendation("test", f"Run a test on {rounded_up(size)} {things}", reason)
    if size:
        reason += f" A gain so small would take a test of {rounded_up(size)} {things} to show."
    elif gain["value"] <= 0 and not result["held_back"]:
        reason = f"This log shows no gain from the new policy: {seems}."
    return Recommendation("keep", keep, reason)


def _single_action_will_do(result: Result) -> bool:
    single, gain = result.get("single_action"), result["gain"]
    if not single or not single.get("well_founded") or result["held_back"] or result["against"]:
        return False
    if len(set(map(str, single["by_fold"]))) > 1 or not result["cross_fitted"]:
        return False
    extra = result["gain_over_single_action"]
    if extra["low"] > 0 or (
        result["verdict"] == "better" and extra["value"] > WORTH_THE_RULES * gain["value"]
    ):
        return False
    # It was picked from among all the actions, so it needs Bonferroni's wider interval.
    own, z = single["gain"], NormalDist().inv_cdf
    stretch = z(1 - 0.025 / len(result["actions"])) / z(0.975)
    return bool(own["value"] > stretch * (own["value"] - own["low"]))


def _action(result: Result, label: object) -> str:
    """A bare number or flag means little without its column."""
    column = result.get("action_column", "action")
    return f"{column} = {label}" if not isinstance(label, str) or label.isdigit() else f"“{label}”"


def _named(measure: Measure) -> str:
    name = "the reward" if measure.name == "reward" else measure.name
    return f"{name} {measure.per}," if "," in measure.per else f"{name} {measure.per}".strip()


def _effect(
    result: Result, gain: Interval, new: Interval, old: Interval, subject: str = "That"
) -> str:
    measure, change = Measure.of(result), as_change(result, gain)
    before, after = (measure.texts(x, like=change)[0] for x in (old, new))
    moves = f"{'raises' if change['value'] > 0 else 'lowers'} {_named(measure)}"
    return f"{subject} {moves} from {before} to {after}, a change of {measure.change(change)}."


def chief_risk(result: Result) -> str:
    if result["held_back"]:
        return wording.headline(result)
    if harmed := effects.harmed_groups(result):
        return harmed
    if result["logging_policy"] == "estimated":
        text = (
            "Nothing says that the logged actions were drawn at random. If they followed something "
            "that the log lacks, the figures are off."
        )
        return f"{text} {wording.hidden_cause(result)}" if result.get("hidden_cause") else text
    for name, count in result.get("incomplete", {}).items():
        return (
            f"{percent(count / result['rows'])} of the rows have no {name}. If whether it was "
            "recorded depends on its value, beyond what the log shows, the figures are off."
        )
    if result["thin_share"] > NOTABLY_THIN:
        return f"The log barely has {percent(result['thin_share'])} of the new policy's choices."
    return (
        "The figures are for people and times like the log's. Keep a small random share on other "
        "actions, so that a change would show."
    )

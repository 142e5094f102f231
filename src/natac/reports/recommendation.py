"""What to do about a verdict, and the chief risk in doing it."""

from statistics import NormalDist
from typing import NamedTuple

from natac.reports import effects, wording
from natac.reports.measures import (
    Interval,
    Measure,
    Result,
    action_name,
    as_change,
    negated,
    percent,
    rounded_up,
)

OUT_OF_REACH = 20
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
    gain, current, always = result["gain"], wording.rival_name(result), result.get("always")
    keep, old = f"Keep {current}", result.get("against") or result["logged"]
    for bound in (x for x in result.get("bounds", []) if x["sure"] and not x["holds"]):
        return Recommendation("keep", keep, f"The new one breaks its bound on {bound['outcome']}.")
    if not wording.is_estimated(result):
        reason = "This log can't settle whether it is better."
        return Recommendation("test", "Try the new policy before relying on it", reason)
    if _single_action_will_do(result):
        single = result["single_action"]
        reason = _effect(result, single["gain"], old)
        reason += " The log does not show that choosing row by row adds to that."
        return Recommendation("single action", _everyone(result, single["action"]), reason)
    if result["verdict"] == "better" and always is not None:
        return Recommendation(
            "single action", _everyone(result, always), _effect(result, gain, old)
        )
    if result["verdict"] == "better":
        return Recommendation("use", "Use the new policy", _effect(result, gain, old))
    if result["verdict"] == "worse":
        return Recommendation("keep", keep, _effect(result, gain, old, "The new policy"))

    measure, size = Measure.of(result), result.get("test_size")
    seems = f"it seems to change {_named(measure)} by {measure.change(as_change(result, gain))}"
    reason = f"This log can't settle whether the new policy is better: {seems}."
    if result["held_back"]:
        reason = "This log can't settle whether the new policy is better."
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


def _everyone(result: Result, label: object) -> str:
    return f"Give everyone {action_name(result, label, quoted=True)}"


def _named(measure: Measure) -> str:
    name = "the reward" if measure.name == "reward" else measure.name
    return f"{name} {measure.per}," if "," in measure.per else f"{name} {measure.per}".strip()


def _effect(result: Result, gain: Interval, old: Interval, subject: str = "That") -> str:
    measure, change = Measure.of(result), as_change(result, gain)
    verb, size = ("raises", change) if change["value"] > 0 else ("lowers", negated(change))
    amount, before = measure.change(size).replace("+", ""), measure.texts(old, like=change)[0]
    return f"{subject} {verb} {_named(measure)} by {amount}, from {before}."


def chief_risk(result: Result) -> str:
    if result["held_back"]:
        return wording.headline(result)
    for bound in (x for x in result.get("bounds", []) if not x["holds"]):
        return f"By this log, {bound['outcome']} is more likely than not to end up past its bound."
    if harmed := effects.harmed_groups(result):
        return harmed
    if wording.rests_on_estimates(result):
        text = (
            "Nothing says that the logged actions were drawn at random. If they followed something "
            "that the log lacks, the figures are off."
        )
        return f"{text} {wording.hidden_cause(result)}" if result.get("hidden_cause") else text
    for name, count in result.get("incomplete", {}).items():
        return (
            f"{percent(count / result['rows'])} of the rows have no {name}. If those did better "
            "or worse than like rows that have it, the figures are off."
        )
    if result["thin_share"] > NOTABLY_THIN:
        return f"The log barely has {percent(result['thin_share'])} of the new policy's choices."
    return "The figures are for people and times like the log's. Check them on later results."

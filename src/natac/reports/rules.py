"""A fitted policy's rules, limits and curve in plain words, for the terminal and the report."""

from typing import Any

from natac.reports.measures import Measure, Result, percent, shown

SHOWN_PROBABILITY = 0.15
"""An explanation names a leaf's other actions when the policy picks them this often there."""


def are_amounts(result: Result) -> bool:
    return "logged_amount" in result["explanation"]["rules"][0]


def introduction(result: Result) -> str:
    explanation, near = result["explanation"], ", to within one level," * are_amounts(result)
    since = " from the log's" * bool(result.get("against"))
    text = f"About {result['changed_share']:.0%} of decisions change{since}. "
    if not result.get("depth"):
        share = percent(explanation["agreement"])
        return f"{text}This tree gives the policy's likeliest action{near} in {share} of rows:"
    count = len(explanation["rules"])
    return f"{text}The policy is {'this rule' if count == 1 else f'these {count} rules'}:"


def choice(result: Result, rule: dict[str, Any]) -> str:
    """What a rule does."""
    if not result.get("depth") and are_amounts(result):
        return f"about {shown(rule['action'])}"
    least = 1e-9 if result.get("depth") else SHOWN_PROBABILITY
    first, *others = rule["choices"]
    scarce = {limit["action"]: least / 5 for limit in result["limits"]}
    taken = [first, *(x for x in others if x["chance"] > scarce.get(x["action"], least))]
    if len(taken) == 1 and first["chance"] > 1 - 2 * SHOWN_PROBABILITY:
        text = shown(first["action"])
    else:
        text = ", ".join(f"{shown(x['action'])} ({percent(x['chance'])})" for x in taken)
    if result.get("depth") and result["explanation"]["masked"]:
        spares = [str(x["action"]) for x in others if x not in taken]
        text += f"; if closed, {', then '.join(spares)}" * bool(spares)
    return text


def in_the_log(rule: dict[str, Any]) -> str:
    """How often the log took the rule's action in its rows, or their mean amount."""
    if "logged_amount" in rule:
        amount = rule["logged_amount"]
        return f"{amount:.0f}" if abs(amount) >= 100 else f"{amount:.3g}"
    return percent(rule["logged"])


def table(result: Result) -> list[str]:
    chosen, logged = ("amount", "logged mean") if are_amounts(result) else ("action", "had it")
    lines = [[chosen, "rows", logged, "where"]]
    for rule in result["explanation"]["rules"]:
        share = percent(rule["share_of_rows"])
        lines.append([choice(result, rule), share, in_the_log(rule), rule["where"]])
    first, second, third = (max(len(line[n]) for line in lines) for n in range(3))
    return [f"  {a:<{first}}  {b:>{second}}  {c:>{third}}  {d}" for a, b, c, d in lines]


def given_up(result: Result) -> str:
    if not (full := result.get("full_policy")):
        return ""
    name = "the full policy" + " under the same limits" * bool(
        result["limits"] or result.get("bounds")
    )
    near = ", to within one level," * are_amounts(result)
    text = f"The rules agree with {name}{near} in {percent(full['agreement'])} of rows."
    if full["held_back"] or result["held_back"]:
        return f"{text} The log can't say what they give up."
    if full["given_up"]["value"] <= 0:
        return f"{text} They give up nothing that the log can show."
    measure = Measure.of(result)
    gain, cost = measure.texts(full["gain"])[0], measure.level(full["given_up"])
    gain += " over the logged policy" * bool(result.get("against"))
    return f"{text} Of its gain of {gain}, they give up {cost}."


def limits(result: Result) -> list[str]:
    rows = "decisions" if result["setting"] == "one-step" else "decisions in the logged states"
    lines = []
    for limit in result.get("limits", []):
        text = f"{limit['action']!r} takes {limit['share']:.1%} of {rows}, "
        text += f"with a limit of {100 * limit['limit']:.6g}%."
        if "own_share" in limit:
            text += (
                f" In the states that the policy leads to, it takes about {limit['own_share']:.0%}."
            )
        lines.append(text)
    return lines


def sampling(result: Result) -> str:
    reason = result.get("must_sample")
    return f"The policy has to sample, since {reason}." if reason else ""


def curve_meaning(result: Result) -> str:
    treatments = result["gain_curve"]["treatments"]
    if treatments is None:
        return (
            "A treated row gets the new policy's choice, and the rest keep the logged policy's. "
            "Rows are ranked by their expected gain."
        )
    names = " or ".join(map(repr, treatments[:6])) + " or another" * (len(treatments) > 6)
    ranker = "the full policy" if result["depth"] else "the policy"
    return (
        f"A treated row gets {names}, and any other row the best action that is left. "
        "The gain is over treating nobody. "
        f"Rows are ranked by how much {ranker} prefers to treat them."
    )

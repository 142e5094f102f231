"""Bounds, further outcomes, single actions and groups in plain words, for terminal and report."""

from typing import Any, NamedTuple

from natac.reports.measures import Measure, Result, action_name, as_change, percent, shown

SHOWN_ACTIONS = 24
SHARED_ACTIONS = 4
NOTABLE_GAP = 0.3
"""Between two groups' shares of one action."""
FEWEST_ROWS = 20
STATUS = {
    (True, True): "holds",
    (True, False): "probably holds",
    (False, False): "may not hold",
    (False, True): "is broken",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    footnote: str = ""


def bounds(result: Result) -> list[tuple[str, str]]:
    """Each one's status, and a sentence."""
    lines = []
    for bound in result.get("bounds", []):
        measure, status = (
            Measure.of(result, bound["outcome"]),
            STATUS[bound["holds"], bound["sure"]],
        )
        side = bound["side"].replace("_", " ")
        if bound["given"] == "logged":
            change = measure.change(result["outcomes"][bound["outcome"]]["change"])
            asked, found = f"{side} as logged", f"it changes by {change}"
        else:
            asked, found = (
                f"{side} {measure.exact(bound['bound'])}",
                f"it is {measure.level(bound)}",
            )
        name = f"{measure.name} {measure.per}".strip()
        lines.append((status, f"The bound on {name}, {asked}, {status}: {found}."))
    return lines


def amounts(result: Result) -> Table | None:
    if not result.get("amounts"):
        return None
    rows = [
        [
            x["column"],
            f"{_brief(x['low'])} to {_brief(x['high'])}",
            *(_brief(x[key]) for key in ("logged", "policy", "moved", "noise")),
        ]
        for x in result["amounts"]
    ]
    return Table(
        "The amounts, in the logged states",
        ["amount", "range", "logged mean", "new mean", "moved by", "log's noise"],
        rows,
        "The last two are the typical distances of the new amounts, and of the logged ones, from "
        "what is usual in a state.",
    )


def outcomes(result: Result) -> Table | None:
    rows = []
    for name, own in result.get("outcomes", {}).items():
        measure = Measure.of(result, name)
        logged = measure.texts(own["logged"], like=own["policy"])[0]
        rows.append([name, logged, measure.level(own["policy"]), measure.change(own["change"])])
    if not (rows and result.get("is_estimated", True)):
        return None
    per = Measure.of(result, rows[0][0]).per or "per decision"
    return Table(f"Other outcomes, {per}", ["outcome", "logged", "new policy", "change"], rows)


def valued_actions(result: Result) -> list[dict[str, Any]]:
    """Amounts in their order, and labels from the best."""
    known = [x for x in result.get("actions", []) if x["value"] is not None]
    if not result.get("amount"):
        known.sort(
            key=lambda x: (not x["well_founded"], x["value"] * (1 if result["minimize"] else -1))
        )
    return known[: None if result.get("amount") else SHOWN_ACTIONS]


def actions(result: Result) -> Table | None:
    measure, valued = Measure.of(result), valued_actions(result)
    if not valued:
        return None
    typical = sorted(valued, key=lambda x: x["high"] - x["low"])[len(valued) // 2]
    rows = [
        [shown(x["action"]), measure.level(x, typical) + " *" * (not x["well_founded"])]
        for x in valued
    ]
    notes = ["* The log has too few rows like it for this figure to be relied on."]
    notes = notes * (not all(x["well_founded"] for x in valued))
    if result.get("limits") or result["bounds"]:
        notes.append("These keep to no limit or bound.")
    if left := len(result["actions"]) - len(valued):
        notes.append(f"{left:,} more are not shown.")
    header = [result.get("action_column", "action"), measure.title]
    return Table("If everyone got one action", header, rows, " ".join(notes))


def group_name(group: dict[str, Any]) -> str:
    return "(empty)" if group["group"] is None else str(group["group"])


def listed_groups(result: Result) -> list[dict[str, Any]]:
    """Those that are too small for a gain come last."""
    return sorted(result.get("groups") or [], key=lambda group: not group["gain"])


def groups(result: Result) -> Table | None:
    if not ((found := listed_groups(result)) and result.get("is_estimated", True)):
        return None
    measure, labels = Measure.of(result), list(found[0]["shares"])
    used = sorted(labels, key=lambda x: -sum(group["rows"] * group["shares"][x] for group in found))
    used = [x for x in labels if x in used[:SHARED_ACTIONS]][int(len(labels) == 2) :]

    def gets(group: dict[str, Any]) -> list[str]:
        sides = group["shares"], group["logged_shares"]
        if len(labels) == 1:  # Several amounts.
            return []
        if result["amount"]:
            new, old = (sum(float(x) * share for x, share in side.items()) for side in sides)
            return [f"{_brief(new)} (was {_brief(old)})"]
        return [f"{percent(round(sides[0][x], 4))} (was {percent(sides[1][x])})" for x in used]

    def gains(group: dict[str, Any]) -> str:
        if not group["gain"]:
            return "too few rows"
        return measure.change(as_change(result, group["gain"])) + " *" * (not group["well_founded"])

    rows = [[group_name(x), f"{x['rows']:,}", *gets(x), gains(x)] for x in found]
    getting = (
        [f"mean {result['action_column']}"] * (len(labels) > 1)
        if result["amount"]
        else [f"get {action_name(result, x)}" for x in used]
    )
    is_thin = any(x["gain"] and not x["well_founded"] for x in found)
    return Table(
        f"Who gets what, by {result['by']}",
        [result["by"], "rows", *getting, f"change in {measure.name}"],
        rows,
        f"{disparity(result)} {'* Too few rows bear on it to be relied on.' * is_thin}".strip(),
    )


def _brief(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 100 else f"{amount:.3g}"


def disparity(result: Result) -> str:
    """The widest gap between two groups in one action's share, if it is wide."""
    found = [x for x in result.get("groups") or [] if x["rows"] >= FEWEST_ROWS]
    if len(found) < 2 or result["amount"]:
        return ""
    gaps = []
    for label in reversed(found[0]["shares"]):
        least, *_, most = sorted(found, key=lambda group: group["shares"][label])
        gaps.append((round(most["shares"][label] - least["shares"][label], 6), label, most, least))
    gap, label, most, least = max(gaps, key=lambda x: x[0])
    if gap < NOTABLE_GAP:
        return ""
    first, second = (
        f"{percent(round(x['shares'][label], 4))} of rows with {result['by']} = {group_name(x)}"
        for x in (most, least)
    )
    name = action_name(result, label, quoted=True)
    return f"Groups are treated differently: {name} goes to {first}, and to {second}."


def harmed_groups(result: Result) -> str:
    found = result.get("groups") or []
    harmed = [group_name(x) for x in found if x["well_founded"] and x["gain"]["high"] < 0]
    return (
        f"Rows with {result['by']} = {' or '.join(harmed[:5])} do worse under it." if harmed else ""
    )


def moves(result: Result) -> Table | None:
    if not (against := result.get("against")) or not result["actions"]:
        return None
    rows = [[shown(x["from"]), shown(x["to"]), percent(x["share"])] for x in against["moves"]]
    seen = result["rows"] - against["rows"]
    return Table(
        f"Against {against['run']}, {percent(round(against['moved_share'], 4))} of decisions move",
        ["from", "to", "decisions"],
        rows,
        f"The gain is from the {against['rows']:,} rows that it was not fitted on." * (seen > 0),
    )


def as_text(table: Table | None) -> list[str]:
    if not table:
        return []
    lines = [table.header, *table.rows] if table.rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    laid_out = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return [f"{table.title}{':' if lines else '.'}", *laid_out, *filter(None, [table.footnote]), ""]

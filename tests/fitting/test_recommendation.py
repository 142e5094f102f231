"""What a result tells a manager to do, and in what words."""

import numpy as np
import polars as pl
import pytest

import natac
from natac.reports import text
from natac.reports.measures import Measure
from natac.reports.recommendation import chief_risk, recommend

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def trial(rows, relapses):
    """Exact shares of relapses, by site and then for the placebo and the drug."""
    cells = [
        (site, arm, int(n < share * rows / 4))
        for site, shares in zip(("north", "<south>"), relapses, strict=True)
        for arm, share in zip(("placebo", "drug"), shares, strict=True)
        for n in range(rows // 4)
    ]
    log = pl.DataFrame(cells, ["site", "arm", "relapse"], orient="row")
    roles = {"action": "arm", "reward": "relapse", "minimize": True, "randomised": True}
    return natac.fit(
        log[np.random.default_rng(0).permutation(rows)], one_step=True, by="site", **roles
    )


@pytest.mark.parametrize(
    ("rows", "relapses", "title", "reason"),
    [
        (4000, [(0.4, 0.2), (0.2, 0.4)], "Use the new policy", "lowers relapse by 10 points"),
        (
            4000,
            [(0.4, 0.2), (0.4, 0.2)],
            "Give everyone “drug”",
            "points (8.6 to 11.4), from 30.0%",
        ),
        (400, [(0.4, 0.32), (0.4, 0.32)], "Run a test on", "4 times in 5"),
        (400, [(0.3, 0.3), (0.3, 0.3)], "Keep the logged policy", "shows no gain"),
    ],
)
def test_it_opens_with_what_to_do_in_the_outcome_s_own_units(rows, relapses, title, reason):
    run = trial(rows, relapses)
    advice = recommend(run.result)
    assert advice.title.startswith(title) and reason in advice.reason
    assert text.verdict(run.result).splitlines()[1] == f"{advice.title}. {advice.reason}"
    if rows == 400:
        page = natac.report(run).read_text("utf-8")
        assert (
            page.index(title)
            < page.index("chief risk")
            < page.index("&lt;south&gt;")
            < page.index("Method")
        )
        assert "<south>" not in page


def test_a_group_that_is_harmed_is_the_chief_risk():
    rng = np.random.default_rng(0)
    old, call = rng.random((2, 4000)) < [[0.2], [0.5]]
    log = pl.DataFrame({"old": old, "action": call, "reward": rng.normal(call * (1 - 2 * old))})
    found = natac.score(log, one_step=True, always=True, by="old")
    assert (
        found["verdict"] == "better"
        and chief_risk(found) == "Rows with old = True do worse under it."
    )


@pytest.mark.parametrize(
    ("unit", "interval", "expected"),
    [
        ("$", (1794.3, 551.2, 3037.4), "+$1,800 (+$600 to +$3,000)"),
        ("%", (-0.0779, -0.131, -0.0251), "-8 points (-13 to -3)"),
        ("", (2.04, 0.004, 4.1), "+2.040 (+0.004 to +4.100)"),
        ("", (2.04, -0.04, 4.1), "+2.0 (0.0 to +4.1)"),
        ("", (0, 0, 0), "0"),
    ],
)
def test_numbers_are_rounded_to_what_is_known_and_keep_a_verdict_s_sign(unit, interval, expected):
    assert (
        Measure("x", unit, "").change(dict(zip(("value", "low", "high"), interval, strict=True)))
        == expected
    )

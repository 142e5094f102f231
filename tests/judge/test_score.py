"""`score`, as its users call it."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import natac
from natac.reports.text import verdict as describe_verdict

from support import command, offer_value, offers, result_of

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
LOG = offers()


def advice(frame):
    return np.where(np.asarray(frame["plan"]) == "Pro", "call", "none")


def test_the_command_judges_a_column_against_the_log_and_the_best_single_action():
    LOG.with_columns(advice=advice(LOG)).write_csv("log.csv")
    result = result_of("score", "log.csv", "--one-step", "--proposed", "advice")
    plan, age = LOG["plan"].to_numpy(), LOG["age"].to_numpy()
    assert result["policy"]["value"] == pytest.approx(
        offer_value(plan, age, advice(LOG)).mean(), abs=0.03
    )
    assert result["verdict"] == "better"
    assert result["single_action"].keys() >= {"action", "by_fold", "value", "low", "high"}
    assert result["single_action"]["low"] < 0.02 < 0.4 < result["gain_over_single_action"]["low"]
    assert result["notes"] == []
    refused = command("score", "log.csv", "--one-step", "--always", "text")
    assert refused.returncode == 2
    assert "choose from call, discount, none" in refused.stderr


@pytest.mark.parametrize(
    "policy",
    [
        lambda frame: advice(frame).tolist(),
        lambda frame: pl.Series(advice(frame)).str.to_uppercase(),
        lambda frame: advice(frame)[:, None] == ["call", "discount", "none"],
        lambda frame: {"none": advice(frame) == "none", "p_call": advice(frame) == "call"},
        lambda frame: pd.get_dummies(advice(frame)),
    ],
)
def test_a_function_may_answer_with_labels_or_probabilities(policy):
    expected = natac.score(LOG, policy=advice, one_step=True)["gain"]
    assert natac.score(LOG, policy=policy, one_step=True)["gain"] == pytest.approx(expected)


def test_a_function_gets_the_logs_kind_of_frame_and_order_of_columns():
    def policy(frame):
        assert isinstance(frame, pd.DataFrame)
        assert list(frame.columns) == ["plan", "age"]
        return "call"

    result = natac.score(pd.DataFrame(LOG.to_dict(as_series=False)), policy=policy, one_step=True)
    assert result["gain"] == pytest.approx(natac.score(LOG, always="call", one_step=True)["gain"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "one of --proposed"),
        ({"always": "call", "proposed": "plan"}, "one of --proposed"),
        ({"proposed": "plan"}, "row 1, column 'plan': the log never took"),
        ({"proposed": "advise"}, "no column 'advise'"),
        ({"policy": lambda frame: ["call"] * 3}, "answered 3 of"),
        ({"policy": lambda frame: frame["age"]}, "which the log never took"),
        ({"policy": lambda frame: np.ones((len(frame), 3))}, "sum to 1"),
    ],
)
def test_mistakes(options, said):
    with pytest.raises(natac.NatacError, match=said):
        natac.score(LOG, one_step=True, **options)


def test_a_policy_that_only_finds_the_best_single_action_is_said_to():
    flat = LOG.with_columns(reward=pl.col("reward") / 100 + (pl.col("action") == "call"))
    dull, useful = (describe_verdict(natac.fit(x, one_step=True).result) for x in (flat, LOG))
    assert "Verdict: better" in dull
    assert re.search("(worse|shows,) than always choosing 'call'", dull)
    assert "It beats always choosing" in useful


@pytest.mark.parametrize(("scale", "offset"), [(1e-10, 0), (1, 1e5), (1e9, 0)])
def test_the_printed_figures_show_the_gain_at_any_scale(scale, offset):
    log = LOG.drop("age").with_columns(pl.col("reward") * scale + offset)
    result = natac.score(log, policy=advice, one_step=True)
    assert result["verdict"] == "better"
    printed = re.search(r"\n  gain +(\S+) +(\S+) to (\S+)", describe_verdict(result)).groups()
    figures = [float(text.replace(",", "")) for text in printed]
    assert figures == pytest.approx(list(result["gain"].values()), rel=0.03, abs=0)

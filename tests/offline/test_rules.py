import itertools
import re
from dataclasses import replace

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natac
from natac.api.act import label_rows
from natac.episodes import States
from natac.offline.bins import Binned, roundest
from natac.offline.thresholds import doubly_robust, polished
from natac.offline.tree_search import Search
from natac.policies.tables.features.tree import Question, Tree
from natac.reports.text import verdict as describe_verdict

from support import offers, read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def best_value(values, questions, rows, depth):
    best = values[rows].sum(axis=0).max()
    for yes in questions if depth else []:
        best = max(
            best, sum(best_value(values, questions, rows & x, depth - 1) for x in (yes, ~yes))
        )
    return best


def searched(states, values, depth, leaf_cost=1e-9):
    search = Search(Binned(states, [99] * states.categories.shape[1]), values, leaf_cost)
    tree = search.as_tree(search.best(depth))
    return tree, (tree(states).T @ values).max(axis=1).sum()


@pytest.mark.parametrize("seed", range(4))
def test_two_levels_are_as_good_as_trying_every_tree(seed):
    rng = np.random.default_rng(seed)
    states = States(1.0 * rng.integers(6, size=(300, 3)), rng.integers(3, size=(300, 2)))
    values = rng.normal(size=(300, 3))
    questions = [x < cut for x, cut in itertools.product(states.quantities.T, range(1, 6))]
    questions += [x == code for x, code in itertools.product(states.categories.T, range(3))]
    best = best_value(values, questions, np.ones(300, bool), 2)
    assert searched(states, values, 2)[1] == pytest.approx(best)


def test_it_finds_columns_that_matter_only_together_and_adds_no_needless_split():
    cells = np.random.default_rng(0).uniform(-1, 1, (4000, 30))
    lift = np.sign(cells[:, 7] * cells[:, 21]) + 0.3 * cells[:, 2]
    tree, _ = searched(States(cells, np.zeros((4000, 0), int)), np.c_[0 * lift, lift], 4, 10)
    assert {(x.column, x.below) for x in tree.questions} == {(7, 0), (21, 0)}
    assert tree.size == 4


def test_thresholds_are_the_roundest_numbers_that_fit():
    above, up_to = np.array([(0.29, 0.3), (-0.4, 7), (41, 47), (-0.71, -0.7), (1234, 2999)]).T
    assert roundest(above, up_to)[0].tolist() == [0.3, 0, 45, -0.7, 2000]


def test_each_row_s_own_reward_finds_an_edge_that_the_critic_blurs():
    rng = np.random.default_rng(0)
    rows = read_log(offers(4000).drop("propensity"), one_step=True)[1]
    spend, action = rng.uniform(0, 1000, len(rows)), rng.integers(2, size=len(rows))
    reward = rng.normal(action * np.sign(spend - 372) + spend / 100, 0.1)
    rows = replace(rows, quantities=spend[:, None], action=action, reward=reward)
    blurred = np.outer(np.tanh((spend - 380) / 20), [0, 1])
    scores = doubly_robust(rows, blurred, np.full((len(rows), 2), 0.5))
    tree = Tree([Question(0, below=380)], np.array([[1], [-1]]), quantities=1)
    assert polished(tree, np.arange(2), rows.states, scores).questions[0].below == 372


def shops(rows, seed):
    """With empty cells that matter, a set of regions, and an action that is sometimes closed."""
    rng = np.random.default_rng(seed)
    region, spend = rng.choice(list("NESWC"), rows), rng.choice([0.1, 0.2, 0.3, 0.5], rows)
    spend[rng.random(rows) < 0.15] = np.nan
    is_open = rng.random(rows) < 0.8
    action = np.where(
        is_open, rng.choice(["post", "ring", "skip"], rows), rng.choice(["post", "skip"], rows)
    )
    best = np.where(np.isin(region, ["E", "W"]), "post", np.where(spend < 0.3, "skip", "ring"))
    reward = rng.normal((action == best) + 0.3 * (action == "skip"), 0.2)
    log = {"region": region, "spend": spend, "age": rng.integers(18, 80, rows)}
    return pl.DataFrame(log | {"allowed_ring": is_open, "action": action, "reward": reward})


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    natac.fit(shops(3000, 0), one_step=True, depth=3, out=folder)
    return natac.load(folder)


def test_the_rules_are_printed_in_the_log_s_own_words(ruled):
    text = describe_verdict(ruled.result)
    assert re.findall(r"  (\w+); if closed, .*%  (.*)", text) == [
        ("post", "region in {E, W}"),
        ("skip", "region not in {E, W} and spend < 0.3"),
        ("ring", "region not in {E, W} and (spend ≥ 0.3 or empty)"),
    ]
    assert "ring; if closed, skip, then post" in text and "these 3 rules" in text


def test_it_acts_as_its_rules_say_in_python_and_in_onnx(ruled):
    region, spend = ["E", "N", "N", "N", "Mars", None, "S"], [0.9, 0.29, 0.3, None, 0.1, 99.0, 0.5]
    table = pl.DataFrame({"region": region, "spend": spend, "allowed_ring": [True] * 6 + [False]})
    expected = ["post", "skip", "ring", "ring", "skip", "ring", "skip"]
    with pytest.warns(natac.NatacWarning, match="In 2 of 7 rows, column 'region'"):
        assert next(iter(list(label_rows(ruled, table))))["action"].to_list() == expected
    with pytest.raises(natac.NatacError, match="no column 'age'"):
        list(label_rows(ruled, table, gains=True))

    full, mask = table.with_columns(age=40), np.ones((7, 3), bool)
    mask[6, 1] = False
    inputs = {
        "observation": full.select(ruled.policy.schema.quantities).to_numpy().astype(np.float32),
        "region": np.array([x or "" for x in region], object),
        "action_mask": mask,
    }
    actions, shares = onnxruntime.InferenceSession(natac.export(ruled)).run(None, inputs)
    assert actions.tolist() == expected
    assert_allclose(shares, ruled.policy.probabilities(full))


def test_a_tree_has_its_own_verdict_and_says_what_it_gives_up():
    found = natac.fit(offers(), one_step=True, depth=1).result
    # Calling Pro is worth 1 each. The young of Basic would add a quarter of 0.5 with a discount.
    pro = (offers()["plan"] == "Pro").mean()
    assert found["policy"]["low"] < pro < found["policy"]["high"] < 0.6
    given_up = found["full_policy"]["given_up"]
    assert 0.05 < given_up["low"] < 0.125 < given_up["high"] < 0.2


def test_under_a_limit_a_threshold_moves_to_fill_it():
    run = natac.fit(offers(), one_step=True, depth=2, limit="discount=15%")
    shares = run.policy.probabilities(offers(20_000, seed=1))
    assert set(shares.ravel()) == {0, 1}
    assert shares[:, 1].mean() == pytest.approx(0.15, abs=0.012)


def test_the_explanation_says_who_gets_the_rarer_action():
    rng, rows = np.random.default_rng(0), 6000
    womens, mail = rng.random(rows) < 0.2, rng.choice(["mens", "womens", "no mail"], rows)
    reward = rng.normal((mail == "mens") + 1.5 * womens * (mail == "womens"), 0.5)
    log = {"bought": np.where(womens, "dress", "tie"), "newbie": rng.integers(2, size=rows)}
    found = natac.fit(pl.DataFrame(log | {"action": mail, "reward": reward}), one_step=True).result
    rules = {rule["where"]: rule["action"] for rule in found["explanation"]["rules"]}
    assert rules == {"bought = dress": "womens", "bought = tie": "mens"}
    assert found["explanation"]["agreement"] == 1
    # The first fifth gain 1.5 each over no mail, and the rest 1.
    values = [point["value"] for point in found["gain_curve"]["points"]]
    assert [values[3], values[-1]] == pytest.approx([0.3, 1.1], abs=0.04)


def test_a_rule_keeps_to_the_amounts_that_the_log_has_for_its_rows():
    rng = np.random.default_rng(0)
    ward = rng.integers(1, 11, 1200)
    dose = rng.integers(1, 7, 1200) + 6 * (ward > 4)
    log = pl.DataFrame({"ward": ward, "action": dose, "reward": rng.normal(dose, 0.3)})
    found = natac.fit(log, one_step=True, amount=True, depth=1).result
    rules = {rule["where"]: rule["action"] for rule in found["explanation"]["rules"]}
    assert rules == {"ward in {1 to 4}": 6, "ward not in {1 to 4}": 12}  # More is always better.


@pytest.mark.parametrize("depth", [0, 9, "two", 2.5])
def test_a_depth_out_of_range_is_refused(depth):
    with pytest.raises(natac.NatacError, match="--depth must be a whole number from 1 to 8"):
        natac.fit("no such log.csv", depth=depth)

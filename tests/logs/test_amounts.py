"""Reading amounts, and the levels that they are put on."""

import numpy as np
import polars as pl
import pytest

from natac import NatacError
from natac.logs.amounts import KEPT_VALUES, Counts, Grid
from natac.logs.schema import Schema

from support import read_log, saved

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
RNG = np.random.default_rng(0)
BELL = RNG.normal(20, 3, 3000)


def grid_of(amounts):
    return Grid.for_log(Counts().including(np.asarray(amounts, float)))


def log_of(amounts, **more):
    rng = np.random.default_rng(1)
    size = len(amounts)
    return pl.DataFrame(
        {"x": rng.random(size), "action": amounts, "reward": rng.random(size), **more}
    )


def read(source, known=None, **columns):
    return read_log(source, known, **{"amount": True, "one_step": True} | columns)


def test_few_amounts_are_the_levels_however_they_are_typed():
    text = "x;action;reward\n1;10;0\n2;0;1\n3;2,5;0\n4;10,0;1\n5;1.000,00;2\n6;€ 2,50;1\n"
    opened, rows, _ = read(saved(text))
    assert opened.schema.actions.labels == opened.log.amounts.tolist() == [0, 2.5, 10, 1000]
    assert rows.action.tolist() == [2, 0, 1, 2, 3, 1]
    assert rows.amount.tolist() == [[10], [0], [2.5], [10], [1000], [2.5]]


@pytest.mark.parametrize("amounts", [[0.1 + 0.2, 0.3, 0.7], np.float32([0.3, 0.3, 0.7])])
def test_a_floats_last_digits_make_no_other_amount(amounts):
    assert read(log_of(amounts))[0].schema.actions.labels == [0.3, 0.7]


@pytest.mark.parametrize(
    "amounts",
    [BELL, RNG.lognormal(0, 1.5, 3000), np.append(BELL, [1e9] * 5), BELL * 1e-7, -BELL * 1e6],
)
def test_levels_are_tidy_in_range_and_share_out_the_rows(amounts):
    grid = grid_of(amounts)
    assert 10 <= len(grid.levels) <= 24
    assert amounts.min() <= grid.levels[0] < grid.levels[-1] <= np.quantile(amounts, 0.998)
    assert all(float(f"{level:.3g}") == level for level in grid.levels)
    assert np.bincount(grid.codes(amounts)).max() < 0.25 * len(amounts)


def test_a_point_mass_is_a_level_that_takes_no_other_amount():
    amounts = np.concatenate([BELL, [19.99] * 900, [0] * 200])
    grid = grid_of(amounts)
    assert grid.masses == [0, 19.99]
    levels = np.array(grid.levels)[grid.codes(amounts)]
    assert ((levels == 19.99) == (amounts == 19.99)).all()
    assert ((levels == 0) == (amounts == 0)).all()


def test_levels_are_amounts_in_use_where_only_some_are():
    prices = RNG.integers(5, 60, 3000) + 0.99
    assert np.isin(grid_of(prices).levels, prices).all()
    assert all(type(label) is int for label in grid_of(RNG.integers(0, 9000, 500)).labels)


def test_a_long_log_is_counted_in_bounded_memory_and_keeps_its_mass():
    counts = Counts()
    for _ in range(3):
        counts = counts.including(np.append(RNG.random(KEPT_VALUES), [0.5] * 9000))
    assert len(counts.values) <= KEPT_VALUES
    assert counts.values[counts.is_mass].tolist() == [0.5]
    assert counts.quantiles(np.array([0.1])) == pytest.approx(0.109, abs=0.003)


def test_a_stored_grid_reads_a_new_log_without_the_flag():
    schema = Schema.from_json(read(log_of(BELL))[0].schema.to_json())
    opened, rows, _ = read(log_of([-5.0, 20.01, 99.0]), schema, amount=False)
    assert opened.schema.grid == schema.grid
    assert rows.amount[:, 0].tolist() == [-5, 20.01, 99]
    assert rows.action[[0, 2]].tolist() == [0, len(schema.actions) - 1]


@pytest.mark.parametrize(
    ("amounts", "propensity", "used"),
    [
        (RNG.choice([0, 5, 10], 600), 1 / 3, True),
        (RNG.choice([0, 5, 10], 600), 1 / 15, False),
        (RNG.choice([0, 0.3, 0.6], 600), 1 / 0.9, False),
        (RNG.choice([0, 0.5, 1], 600), 1 / 1.5, False),
        (RNG.uniform(0, 10, 600), 0.1, False),
    ],
)
def test_a_density_is_never_read_as_a_probability(amounts, propensity, used):
    opened, rows, notes = read(log_of(amounts, propensity=propensity))
    assert rows.propensity.shape[1] == ("propensity" in opened.layout.roles) == used
    assert any("'propensity' is not used" in note for note in notes) != used
    assert opened.schema.state_columns == ["x"]


def test_a_multiple_of_the_amount_may_follow_it_and_a_formula_s_input_is_its_cause():
    with pytest.raises(NatacError, match="'with_tax' goes with the action"):
        read(log_of(BELL, with_tax=BELL * 1.2))
    assert any("as a cause may" in note for note in read(log_of(BELL, demand=BELL - 99))[2])


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (log_of(BELL), {"amount": False}, "3,000 distinct values.*say --amount"),
        (log_of(["5", "5 mg", "10"]), {}, "'5 mg' is not a usable number"),
        (log_of(["5", "none", "10"]), {}, "write 0 for none"),
        (log_of([5, 5, 5]), {}, "fewer than two actions"),
        (log_of([1, 2]), {"amount": "dose"}, "True or False"),
        (log_of([*BELL, 0], allowed_0=True), {}, "--ignore allowed_0"),
    ],
)
def test_mistakes_are_named(log, options, message):
    with pytest.raises(NatacError, match=message):
        read(log, **options)

"""Each experiment's quick mode writes its figure, and a table that shows what it is about."""

import importlib
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def table_of(monkeypatch):
    def run(name, *arguments, figure=None):
        monkeypatch.setattr(sys, "argv", [name, "--quick", "--out", ".", *arguments])
        importlib.import_module(f"experiments.{name}").main()
        assert Path(f"{figure or name}.png").read_bytes().startswith(b"\x89PNG")
        return pl.read_csv(f"{name}.csv")

    return run


def test_dropping_lowers_the_bias_at_equal_updates(table_of):
    table = table_of("data_drop").filter(equal="updates")
    assert table["bias"][0] > 5 * table.filter(drop=pl.col("auto"))["bias"].item()


def test_the_gap_of_nac_dd_falls_with_the_budget(table_of):
    assert table_of("nac_dd_rate")["slope"][0] < -0.1


def test_the_neural_critic_improves_with_more_updates(table_of):
    few, many = table_of("neural_critic").filter(against="H")["squared_error"]
    assert many < few / 4


def test_the_triad_diverges_only_without_lookahead(table_of):
    at_one, *later = table_of("deadly_triad")["error"]
    assert at_one > 100 > 1 > max(later)


def test_the_error_floor_is_proportional_to_the_step_size_and_falling_steps_pass_it(table_of):
    table = table_of("step_sizes")
    constant = table.filter(power=0)
    per_step_size = constant["error"] / constant["step_size"]
    assert per_step_size.max() < 1.5 * per_step_size.min()
    assert table.filter(power=1)["error"][-1] < constant["error"].min() / 4


def test_exact_actors_stay_under_their_bounds(table_of):
    table = table_of("exact_actor")
    assert (table["gap"] < table["bound"]).all()
    assert table.filter(pl.col("case").str.contains("one-hot"))["xi"].max() < 1e-9


def test_the_off_policy_gap_falls_with_the_budget(table_of):
    table = table_of("off_policy_rate")
    assert table["slope"][0] < -0.05
    assert table["default_gap"].max() < 0.1


def test_both_papers_start_to_close_the_gap(table_of):
    assert min(table_of("close_the_gap").row(0)[1:]) > 0.2


def test_the_reproduction_counts_every_sample(table_of):
    table = table_of("reproduction", "InvertedPendulum-v5", figure="figure_2")
    assert table.select("entry", "steps").rows() == [("M = 1", 4096), ("NPG", 2048)]


def test_the_lean_walker_is_gymnasiums_bit_for_bit():
    lean = pytest.importorskip("experiments.lean_walker").make()
    paths = []
    for env in (lean, gym.make("Walker2d-v5")):
        env.reset(seed=0)
        pushes = np.random.default_rng(0).normal(size=(300, 6)).clip(-1, 1).astype("f")
        steps = [env.step(push)[:4] for push in pushes]  # On past the fall, at clipped speeds.
        paths.append(np.array([[*observation, *rest] for observation, *rest in steps]))
    assert np.array_equal(*paths)
    assert set(paths[0][:, -2]) == {0, 1} and np.abs(paths[0][:, 8:17]).max() == 10


def test_the_long_reproduction_gives_both_entries_the_same_budget():
    """A return that equals the loop's number averages nine tenths of the loops that fit."""
    from experiments.long_reproduction import summarise

    points = [
        {"entry": entry, "seed": seed, "loop": x, "return": x, "steps": steps * x}
        | {"seconds": (pace + load) * x}
        for entry, steps, pace in (("M = 1", 10, 2), ("M = 3", 30, 4))
        for seed, load in enumerate((-1, 1))
        for x in range(1, 1001)
    ]
    rows = summarise(pl.DataFrame(points))
    assert [row["M = 1"] for row in rows] == ["900 ± 0"] * 3
    assert [row["M = 3"] for row in rows] == ["900 ± 0", "300 ± 0", "450 ± 0"]

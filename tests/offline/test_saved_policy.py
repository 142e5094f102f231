"""The saved policy keeps to the log, heeds --adjust, and is no more personal than the log shows."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natac

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def test_an_action_is_not_given_where_the_log_never_tried_it_also_in_onnx():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 2000)
    action = np.where((age < 45) & (rng.random(2000) < 0.5), "train", "none")
    log = pl.DataFrame({"age": age, "action": action, "reward": rng.normal(action == "train", 0.5)})
    run, asked = natac.fit(log, one_step=True), np.float32([[25], [40], [50], [65]])
    shares = natac.load(run.path).policy.probabilities(asked)
    assert_allclose(shares[:, run.policy.actions.index("train")], [1, 1, 0, 0], atol=0.01)
    assert (run.result["verdict"], run.result["thin_share"] < 0.02) == ("better", True)
    found = onnxruntime.InferenceSession(natac.export(run)).run(None, {"observation": asked})
    assert_allclose(found[1], shares, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"algo": "nac-td"}, {"features": lambda x: np.c_[x["plan"] == "a", x["plan"] == "b"]}],
)
def test_every_critic_heeds_an_adjusted_column(options):
    rng = np.random.default_rng(0)
    rich = rng.random(4000) < 0.5
    call = rng.random(4000) < np.where(rich, 0.8, 0.2)
    columns = {"plan": rng.choice(["a", "b"], 4000), "rich": rich, "action": call}
    log = pl.DataFrame(columns | {"reward": rng.normal(2 * rich - 0.6 * call, 0.3)})
    for flag, calls in (("adjust", False), ("ignore", True)):
        policy = natac.fit(log, one_step=True, **{flag: "rich"}, **options).policy
        assert policy.act({"plan": "a"}, greedy=True) == calls


@pytest.mark.parametrize("state", ["few", "many"])
def test_where_rows_do_not_differ_all_get_the_best_arm(state):
    rng = np.random.default_rng(0)
    x = rng.integers(20, size=(900, 1)) if state == "few" else rng.normal(size=(900, 6))
    action = rng.integers(3, size=900)
    frame = pl.DataFrame(x)
    noise = rng.normal(size=900)

    def shares(effect):
        log = frame.with_columns(action=action, reward=noise + effect * (action == 2))
        return natac.fit(log, one_step=True).policy.probabilities(frame)[:, 2]

    assert shares(0.3).mean() > 0.97
    gains = x[:, 0] > np.median(x[:, 0])
    assert np.mean((shares(np.where(gains, 1.5, -1)) > 0.5) == gains) > 0.9

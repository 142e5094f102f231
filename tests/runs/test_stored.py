"""Runs as each released format stored them. They are never made again: every version opens them."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import natac
from natac.online.settings import ALGORITHMS
from natac.runs.checkpoint import load_checkpoint
from natac.runs.files import read_arrays
from natac.runs.metrics import read_metrics
from natac.runs.migrations import FORMAT
from natac.simulators.recipe import Recipe
from natac.simulators.simulator import Simulator
from natac.training.first_policy import first_policy
from natac.training.start import Start, inherited

from support import ROOT

STORED = ROOT / "tests" / "stored" / "format-1"


@pytest.mark.parametrize("name", ["train-box", "train-masked", "fit-one-hot", "fit-radial"])
def test_it_opens_and_acts_as_it_did(name):
    run, then = natac.load(STORED / name), json.loads((STORED / "answers.json").read_text())[name]
    assert then["result"].items() <= run.result.items()
    ask = getattr(run.policy, then["method"])
    assert_allclose(ask(then["given"], mask=then["mask"]), then["answer"], rtol=1e-4, atol=1e-6)
    assert name in natac.report(run).read_text("utf-8")

    given, mask = then["given"], then["mask"]
    inputs = {
        "train-box": lambda: {"observation": np.float32(given)},
        "train-masked": lambda: {"observation": np.array(given), "action_mask": np.bool_(mask)},
        "fit-one-hot": lambda: {"state": np.array(given)},
        "fit-radial": lambda: {
            "observation": np.float32([[row["age"]] for row in given]),
            "plan": np.array([row["plan"] for row in given], object),
        },
    }[name]()
    exported = onnxruntime.InferenceSession(natac.export(run)).run(None, inputs)[-1]
    assert_allclose(exported, then["answer"], rtol=1e-4, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*did not repeat")  # Another Gymnasium may round otherwise.
def test_its_checkpoint_carries_on():
    shutil.copytree(STORED / "train-box", "run")
    assert natac.resume("run", steps=1200, workers=1).policy.normaliser.seen == 1200
    assert read_metrics(natac.load("run").path)["steps"].tolist() == list(range(200, 1201, 200))


@pytest.mark.parametrize(("format", "reads_mask"), [("format-1", False), ("format-2", True)])
def test_a_mask_in_the_observation_counts_from_format_2(format, reads_mask):
    shutil.copytree(STORED.parent / format / "train-doors", "run")
    stored = natac.load("run")
    assert natac.evaluate(stored)["return_mean"] == pytest.approx(stored.result["return_mean"])
    assert stored.config["env_kwargs"] == {"strict": () if reads_mask else False}
    resumed = natac.resume("run", steps=600, workers=1)
    for run, is_masked in ((stored, reads_mask), (resumed, True)):
        probabilities = run.policy.probabilities({"action_mask": [1, 1, 0, 0], "light": [1.0]})
        assert (probabilities[2:] == 0).all() == is_masked
    assert json.loads((resumed.path / "run.json").read_text())["format"] == FORMAT


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize(
    "name", ["fit-one-hot", "fit-radial", "fit-limited", "fit-tree", "fit-amount"]
)
def test_a_fit_of_format_2_acts_as_it_did_and_takes_a_new_cell_as_missing(name):
    folder = STORED.parent / "format-2"
    then = json.loads((folder / "answers.json").read_text())[name]
    shares = natac.load(folder / name).policy.probabilities(then["given"])
    assert_allclose(shares, then["answer"], rtol=1e-4, atol=1e-6)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
def test_in_format_1_a_new_cell_still_gives_its_row_to_the_logged_policy():
    policy = natac.load(STORED / "fit-radial").policy
    with pytest.warns(natac.NatacWarning, match="logged policy's choice"):
        assert_allclose(policy.probabilities({"plan": "Gold", "age": 40}), 1 / 3, atol=0.2)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize(
    "name",
    [f"train-{x}" for x in ("memory", "pictures", "replay", "best", "staggered", "experience")],
)
def test_a_training_of_format_2_scores_as_it_did_and_carries_on(name):
    shutil.copytree(STORED.parent / "format-2" / name, "run")
    then = natac.load("run").result
    assert natac.evaluate("run", trust=True)["return_mean"] == pytest.approx(
        then["return_mean"], rel=1e-4
    )
    stored = natac.load("run")
    onnxruntime.InferenceSession(natac.export(stored))
    simulator = Simulator(env := stored.config["env"], Recipe.of(env), 4, 0)
    algo = stored.config["algo"]
    fresh = first_policy(simulator, ALGORITHMS[algo](**inherited(stored, algo)), None, 0)
    assert Start(stored, fresh, simulator).is_same_form
    steps = read_metrics(natac.resume("run", steps=600, workers=1, trust=True).path)["steps"]
    assert steps.tolist() == [200, 400, 600]


@pytest.mark.parametrize("name", ["format-1/train-box", "format-2/train-staggered"])
def test_a_stored_critic_keeps_the_layers_that_it_learned_with(name):
    settings = natac.load(STORED.parent / name).config["settings"]
    assert settings["critic_norm"] == name.startswith("format-2")


@pytest.mark.parametrize("name", ["format-2/train-replay", "format-4/train-sequences"])
def test_a_stored_replay_keeps_its_constant_gamma(name):
    assert natac.load(STORED.parent / name).config["settings"]["dip_gamma"] == 1


@pytest.mark.parametrize(
    "name",
    ["format-3/fit-support", "format-3/fit-tied", "format-4/fit-behaviour", "format-5/fit-budget"],
)
def test_a_later_fit_acts_as_it_did(name):
    path = STORED.parent / name
    then = json.loads(path.with_name("answers.json").read_text())[path.name]
    policy = natac.load(path).policy
    assert_allclose(policy.probabilities(then["given"]), then["answer"], rtol=1e-4, atol=1e-6)
    assert bool(policy.must_sample) == (path.name in ("fit-tied", "fit-budget"))


@pytest.mark.parametrize("name", ["fit-amounts", "fit-episodes"])
def test_a_fit_of_several_amounts_acts_as_it_did(name):
    path = STORED.parent / "format-5" / name
    then = json.loads(path.with_name("answers.json").read_text())[path.name]
    assert_allclose(natac.load(path).policy.act(then["given"]), then["answer"], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("format-3/train-recent", 1200),
        ("format-4/train-sequences", 120),
        ("format-5/train-paced", 120),
        ("format-5/train-bounded", 240),
        ("format-5/train-logged", 240),
    ],
)
def test_a_later_training_scores_as_it_did_and_carries_on(name, steps):
    then = natac.load(shutil.copytree(STORED.parent / name, "run"))
    again = natac.evaluate(then, episodes=then.config["eval_episodes"], trust=True)
    assert again["return_mean"] == pytest.approx(then.result["return_mean"], rel=1e-4)
    assert natac.resume("run", steps=steps, workers=1, trust=True).result["steps"] == steps


@pytest.mark.parametrize(
    ("name", "moment"), [("format-2/train-replay", "mu.0"), ("format-4/train-sequences", "mu.0.0")]
)
def test_of_two_q_networks_the_first_goes_on_with_its_own_moments(name, moment):
    stored = read_arrays(STORED.parent / name / "checkpoint.safetensors")[0]
    now = load_checkpoint(STORED.parent / name, None)[0].learner
    for old, new in (("networks.0", "network"), (f"optimiser.{moment}", "optimiser.mu.0")):
        assert_allclose(now[f"critic.{new}.matrices.0"], stored[f"learner.critic.{old}.matrices.0"])

"""Which spellings are one label, and which are two."""

import numpy as np
import onnxruntime
import polars as pl
import pytest

import natac
from natac.logs.labels import Labels

from support import read_log, saved

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def test_versions_that_a_file_uses_side_by_side_stay_apart():
    rng = np.random.default_rng(0)
    action, app = rng.choice(["1.1", "1.10", "1.2"], (2, 900))
    log = pl.DataFrame({"app": app, "action": action, "reward": rng.normal(action == app, 0.1)})
    log.with_columns(
        **{"allowed_1.1": True, "allowed_1.10": (app != "1.2") | (action == "1.10")}
    ).write_csv("log.csv")
    opened, rows, _ = read_log("log.csv", one_step=True)
    assert opened.schema.actions.labels == ["1.1", "1.10", "1.2"]
    assert rows.allowed.all(axis=0).tolist() == [True, False, True]
    log.write_csv("log.csv")
    policy, apps = natac.fit("log.csv", one_step=True).policy, ["1.1", "1.10", "1.2"]
    assert policy.act({"app": apps}, greedy=True) == apps
    session = onnxruntime.InferenceSession(policy.to_onnx())
    assert session.run(None, {"app": np.array(apps, object)})[0].tolist() == apps
    with pytest.raises(natac.NatacError, match=r"'1\.10', which the log never took"):
        natac.score(log.filter(action != "1.10"), one_step=True, always="1.10")


def test_two_files_may_spell_one_price_in_two_ways():
    files = [
        saved(f"action,reward\n{x},1\n3,0\n", f"{n}.csv") for n, x in enumerate(["2.5", "2.50"])
    ]
    actions = read_log(files, one_step=True)[0].schema.actions
    assert len(actions) == 2 and actions.code(2.5) == actions.code("2.500") == 0


@pytest.mark.parametrize("labels", [[False, True], ["No", "Yes"], [0, 1]])
def test_a_flag_is_the_same_in_any_spelling(labels):
    spellings = [True, 1, 1.0, "TRUE", "yes", "Y", False, 0, "0.0", "no", 2]
    assert list(map(Labels(labels).code, spellings)) == [1] * 6 + [0] * 4 + [2]


def test_among_other_labels_a_flag_is_only_itself():
    assert Labels([0, 1, 2]).code("yes") == 3 and Labels(["N", "S"]).code(0) == 2

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.slow


def output_of(example, *arguments):
    line = [sys.executable, ROOT / "examples" / example, *arguments]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "<html" in Path(re.search(r"Report: (.*)", done.stdout)[1]).read_text("utf-8")
    return done.stdout


def test_stock_ordering_beats_the_best_base_stock_rule():
    said = output_of("stock_ordering.py", "--steps", "60k")
    gain, margin = map(float, re.search(r"gain: (\S+) ± (\S+)", said).groups())
    assert gain > margin


def test_the_sepsis_intervals_hold_the_true_values():
    said = output_of("icu_sepsis.py", "--patients", "10000")
    logged, policy = (
        list(map(float, found)) for found in re.findall(r"\((\S+) to (\S+)\), true (\S+)", said)
    )
    for low, high, truth in (logged, policy):
        assert low < truth < high
    assert policy[2] > logged[2]


def test_both_months_rules_keep_to_their_budget_and_their_intervals_hold_the_truth():
    said = output_of("calls_on_a_budget.py")
    assert said.count("Verdict: better") == 2 and "\nCASE\n" in said
    costs = list(map(float, re.findall(r"True cost per customer: (\S+)", said)))
    gains = re.findall(r"\((\S+) to (\S+)\), true (\S+)", said)
    assert len(costs) == len(gains) == 2 and max(costs) < 8.3
    assert all(float(low) < float(truth) < float(high) for low, high, truth in gains)


def test_each_step_from_the_valves_controller_beats_the_one_before(tmp_path):
    said = output_of("two_valves.py", "--out", tmp_path)
    pid, fitted, tuned = map(float, re.findall(r": (-[\d.]+)\n", said))
    assert pid < fitted < tuned and (tmp_path / "valves.onnx").exists()

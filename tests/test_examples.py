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


def test_the_calling_rule_keeps_to_its_budget_and_its_interval_holds_the_truth():
    said = output_of("calls_on_a_budget.py")
    assert "Verdict: better" in said and re.search(r"\n  call .*Complaints ≥", said)
    assert abs(float(re.search(r"month (\S+)% get a call", said)[1]) - 20) < 1.5
    low, high, truth = map(float, re.search(r"\((\S+) to (\S+)\), true (\S+)", said).groups())
    assert low < truth < high

import re

import numpy as np
import polars as pl
import pytest

import natac
from natac.reports.diagnosis import diagnose

from support import SMALL, offers


def test_a_page_is_self_contained_and_keeps_labels_as_text():
    hostile = "<img src=x onerror=alert(1)>"
    log = (
        offers()
        .rename({"plan": "<script>"})
        .with_columns(pl.col("action").replace("call", hostile))
    )
    runs = [natac.train("Drift-v0", steps=2000, seed=seed, **SMALL) for seed in range(2)]
    page = natac.report(natac.fit(log, one_step=True), *runs).read_text(encoding="utf-8")
    assert (runs[0].path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert "<script" not in page and hostile not in page
    assert "&lt;script&gt; = Pro" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.index("Verdict") < page.index("new policy does") < page.index("Coverage")
    assert all(f"{run.result['return_mean']:.1f}" in page for run in runs)


RAMP = np.linspace(0, 1, 100)


@pytest.mark.parametrize(
    ("returns", "others", "said"),
    [
        (100 * RAMP, {}, "still rising"),
        (np.minimum(400 * RAMP, 100), {}, "levelled off"),
        (100 * np.sin(3 * RAMP), {}, "fell back"),
        (0 * RAMP, {}, "stalled from the start"),
        (0 * RAMP, {"step_reward": 0 * RAMP}, "reward never varied"),
        (0 * RAMP, {"step_accepted": 0 * RAMP}, "rejected"),
        (0 * RAMP, {"explained_variance": 0 * RAMP}, "critic explains"),
        (0 * RAMP, {"entropy": 1 - RAMP}, "stopped exploring"),
    ],
)
def test_the_diagnosis_names_what_happened(returns, others, said):
    def sentences(returns, others):
        noisy = returns + np.random.default_rng(0).normal(size=100)
        healthy = dict.fromkeys(["episodes", "entropy", "step_accepted"], np.ones(100))
        return " ".join(
            diagnose(healthy | {"episode_return": noisy, "step_reward": noisy} | others)
        )

    assert said in sentences(returns, others)
    assert said not in sentences(0 * RAMP if said == "still rising" else 100 * RAMP, {})

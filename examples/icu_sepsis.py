"""From a CSV of sepsis treatments to a verdict and a report. A benchmark, not medical advice.

The patients are simulated from ICU-Sepsis (Choudhary, Gupta and Thomas, "ICU-Sepsis: A Benchmark
MDP Built from Real Medical Data"), so the verdict can be set beside the truth.

Run: pip install --no-deps icu-sepsis && python examples/icu_sepsis.py
"""

import argparse
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import polars as pl

import natac
from natac.tabular import MDP

LIVE_STATES, SURVIVED = 713, 714
TREATMENTS = np.array(
    [f"fluids {fluid}, vasopressor {dose}" for fluid in range(5) for dose in range(5)]
)


def load_model():
    """The package imports the old `gym`, so only its arrays are read."""
    arrays = np.load(distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz"))
    return (arrays[name][:LIVE_STATES] for name in ("tx_mat", "d_0", "expert_policy"))


def simulate_stays(outcomes, admissions, clinicians, patients):
    rng, rows = np.random.default_rng(0), []
    patient, condition = np.arange(patients), rng.choice(LIVE_STATES, patients, p=admissions)
    while len(patient):
        treatment = rng.multinomial(1, clinicians[condition]).argmax(axis=1)
        following = rng.multinomial(1, outcomes[condition, treatment]).argmax(axis=1)
        row = {"patient": patient, "hour": 4 * len(rows), "condition": condition}
        row |= {"treatment": TREATMENTS[treatment], "survived": 1 * (following == SURVIVED)}
        rows.append(pl.DataFrame(row))
        patient, condition = patient[following < LIVE_STATES], following[following < LIVE_STATES]
    return pl.concat(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    outcomes, admissions, clinicians = load_model()
    log = Path("runs/sepsis.csv")
    log.parent.mkdir(exist_ok=True)
    simulate_stays(outcomes, admissions, clinicians, parser.parse_args().patients).write_csv(log)

    # With a real log, these two lines are all there is.
    run = natac.fit(log, episode="patient", step="hour", action="treatment", reward="survived")
    report = natac.report(run, out=run.path / "report.html")

    policy = np.zeros_like(clinicians)
    columns = [TREATMENTS.tolist().index(action) for action in run.policy.actions]
    policy[:, columns] = run.policy.probabilities({"condition": np.arange(LIVE_STATES)})
    going_on, leaving = np.split(outcomes, [LIVE_STATES], axis=2)
    truth = MDP(going_on, outcomes[..., SURVIVED], 0.99, admissions, leaving.sum(axis=2))
    print(f"Verdict: {run.result['verdict']}. Survival, discounted by 0.99 a step:")
    for name, table in (("logged", clinicians), ("policy", policy)):
        estimate = "{value:.3f} ({low:.3f} to {high:.3f})".format(**run.result[name])
        print(f"  {name}: estimated {estimate}, true {truth.value(table):.3f}")
    print(f"Report: {report}")


if __name__ == "__main__":
    main()

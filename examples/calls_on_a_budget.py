"""From a spreadsheet of past renewals to a rule that the call centre can sign off and afford.

The customers are made up, so the verdict can be set beside the truth.

Run: pip install xlsxwriter && python examples/calls_on_a_budget.py
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import natac

OFFERS = ["call", "none", "voucher"]
FOLDER = Path("runs/renewals")


def customers(count, rng):
    plans = rng.choice(["Basic", "Family", "Business"], count, p=[0.5, 0.3, 0.2])
    table = {
        "Plan": plans,
        "Monthly bill": (rng.lognormal(3.6, 0.4, count) + 15 * (plans == "Business")).round(2),
        "Months with us": rng.integers(1, 97, count),
        "Complaints": rng.poisson(0.8, count),
        "Region": rng.choice(["North", "East", "South", "West"], count),
    }
    return pl.DataFrame(table)


def expected_profits(people):
    """(customers, offers). Calls win back those who complained, and vouchers keep the new."""
    bill, months, complaints = (people[name].to_numpy() for name in people.columns[1:4])
    stays = 0.55 + 0.003 * months - 0.08 * np.minimum(complaints, 3)
    lifts = np.column_stack([0.3 * (complaints > 0), 0 * bill, 0.25 * (months < 24)])
    return 6 * bill[:, None] * (stays[:, None] + lifts).clip(0, 1) - [25, 0, 20]


def habits(people):
    """The staff called long-standing customers the most, and wrote down no probabilities."""
    call = 0.08 + 0.25 * people["Months with us"].to_numpy() / 96
    return np.column_stack([call, 0.7 - call, np.full(len(people), 0.3)])


def write_spreadsheets(rng):
    people = customers(12_000, rng)
    offer = rng.multinomial(1, habits(people)).argmax(axis=1)
    profit = rng.normal(expected_profits(people)[np.arange(len(people)), offer], 50).round(2)
    past = people.with_columns(Offer=np.array(OFFERS)[offer], Profit=profit)
    past.write_excel(FOLDER / "last_year.xlsx")
    customers(5000, rng).write_excel(FOLDER / "this_month.xlsx")


def run(command, **options):
    print(f"\n$ natac {command}", flush=True)
    line = [sys.executable, "-m", "natac", *command.split()]
    subprocess.run(line, cwd=FOLDER, check=True, **options)


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_spreadsheets(np.random.default_rng(0))

    # With a real spreadsheet, these three commands are all there is.
    roles = "--one-step --action Offer --reward Profit"
    run(f"fit last_year.xlsx {roles} --limit call=20% --depth 3 --out rule --overwrite")
    with (FOLDER / "offers.csv").open("w") as offers:
        run("act rule this_month.xlsx --gains", stdout=offers)
    run("report rule --out report.html")

    chosen = pl.read_csv(FOLDER / "offers.csv")
    calls = chosen.filter(action="call").sort("gain", descending=True)
    print(f"\nThis month {len(calls) / len(chosen):.1%} get a call. Begin with these:")
    print(calls.head(3).write_csv(float_precision=2))
    shares = np.eye(len(OFFERS))[[OFFERS.index(offer) for offer in chosen["action"]]]
    truth = np.vecdot(shares - habits(chosen), expected_profits(chosen)).mean()
    estimate = "{value:.1f} ({low:.1f} to {high:.1f})".format(
        **natac.load(FOLDER / "rule").result["gain"]
    )
    print(f"Gain per customer: estimated {estimate}, true {truth:.1f}")
    print(f"Report: {FOLDER / 'report.html'}")


if __name__ == "__main__":
    main()

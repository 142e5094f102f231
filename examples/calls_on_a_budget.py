"""Two months of renewals: a spreadsheet, a rule under a budget with a guardrail, a test, a refit.

The customers are made up, so each verdict can be set beside the truth.

Run: pip install xlsxwriter && python examples/calls_on_a_budget.py
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import natac

OFFERS = np.array(["call", "none", "voucher"])
COSTS = np.array([25, 0, 20])
FOLDER = Path("runs/renewals")
TERMS = (
    "--one-step --action Offer --reward Revenue --cost call=25 --cost voucher=20 "
    "--at-most cost=8 --at-least Satisfaction=logged --depth 3"
)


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


def expected(people, rival_in_town=False):
    """Revenue and satisfaction, as (customers, offers). Calls win back those who complained, and
    vouchers keep the new. Once a rival courts the business plans, they keep those too."""
    bill, months, complaints = (people[name].to_numpy() for name in people.columns[1:4])
    courted = rival_in_town & (people["Plan"] == "Business").to_numpy()
    stays = 0.55 + 0.003 * months - 0.08 * np.minimum(complaints, 3) - 0.4 * courted
    lifts = [0.3 * (complaints > 0), 0 * bill, np.maximum(0.25 * (months < 24), 0.6 * courted)]
    revenue = 6 * bill[:, None] * (stays[:, None] + np.column_stack(lifts)).clip(0, 1)
    moods = np.column_stack([np.where(complaints > 0, -0.2, -0.8), 0 * bill, 0.4 + 0 * bill])
    return revenue, 7 - 0.5 * complaints[:, None] + moods


def with_results(table, offers, rng, **world):
    taken = np.arange(len(table)), OFFERS.searchsorted(offers)
    revenue, satisfaction = (x[taken] for x in expected(table, **world))
    return table.with_columns(
        Revenue=rng.normal(revenue, 50).round(2),
        Satisfaction=rng.normal(satisfaction, 0.7).round(1),
    )


def habits(people):
    """The staff called long-standing customers the most, and wrote down no probabilities."""
    call = 0.08 + 0.25 * people["Months with us"].to_numpy() / 96
    return np.column_stack([call, 0.7 - call, np.full(len(people), 0.3)])


def run(command, **options):
    print(f"\n$ natac {command}", flush=True)
    line = [sys.executable, "-m", "natac", *command.split()]
    subprocess.run(line, cwd=FOLDER, check=True, **options)


def beside_the_truth(name, people, before, **world):
    fitted, (revenue, _) = natac.load(FOLDER / name), expected(people, **world)
    shares = fitted.policy.probabilities(people)
    estimate = "{value:.1f} ({low:.1f} to {high:.1f})".format(**fitted.result["gain"])
    truth = np.vecdot(shares - before, revenue - COSTS).mean()
    print(f"\nGain per customer: estimated {estimate}, true {truth:.1f}")
    print(f"True cost per customer: {np.mean(shares @ COSTS):.2f}")
    return shares


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    past, this_month = customers(8000, rng), customers(8000, rng)
    offers = OFFERS[rng.multinomial(1, habits(past)).argmax(axis=1)]
    with_results(past.with_columns(Offer=offers), offers, rng).write_excel(FOLDER / "january.xlsx")
    this_month.write_excel(FOLDER / "customers.xlsx")

    # With real spreadsheets, these commands are all there is.
    run(f"fit january.xlsx {TERMS} --by Plan --out rule --overwrite")
    run("report rule --out rule.html")
    run("export rule --out rule.sql")
    print((FOLDER / "rule.sql").read_text("utf-8"), end="")
    live = beside_the_truth("rule", this_month, habits(this_month))

    with (FOLDER / "offers.csv").open("w") as file:
        run("act rule customers.xlsx --explore 30% --seed 0", stdout=file)
    # The month passes, and its results are joined to the offers.
    acted = pl.read_csv(FOLDER / "offers.csv")
    with_results(acted, acted["action"], rng, rival_in_town=True).write_csv(FOLDER / "february.csv")

    run(f"fit january.xlsx february.csv {TERMS} --against rule --by Plan --out refit --overwrite")
    run("report refit --out refit.html")
    beside_the_truth("refit", this_month, live, rival_in_town=True)
    print(f"Report: {FOLDER / 'refit.html'}")


if __name__ == "__main__":
    main()

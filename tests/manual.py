"""The docs' snippets, and stand-ins for the files and simulators that they leave to the reader."""

import re
import shlex
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl

import natac
from examples.two_valves import Pid, Tank

from support import ROOT

PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
ROWS = 1200


def blocks(page):
    """With the shell's variables written out."""
    text = PAGES[page].read_text("utf-8")
    for name, value in re.findall(r'^(\w+)="(.*?)"', text, re.S | re.M):
        text = text.replace(f"${name}", " ".join(value.split()))
    return re.findall(r"```(sh|python)\n(.*?)```", text, re.S)


def commands(script):
    """Each natac command's arguments, and the file that its output goes to."""
    for line in re.findall(r"(?:^| )natac (.*)", script.replace("\\\n", ""), re.M):
        words, _, target = line.partition(" > ")
        yield shlex.split(words, comments=True), target.strip().split(" ")[0]


class Reporting(Tank):
    def __init__(self, days=None):
        pass

    def step(self, action):
        info = {"turned_away": 0.02 * action[0], "too_hot": 0.05 * action[0], "tonnes": action[1]}
        return *super().step(action)[:4], info


class Pictures(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (2, 6, 6))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 6, 6), "f"), {}

    def step(self, action):
        return self.reset()[0], float(action), True, False, {}


SIMULATORS = """
import gymnasium as gym
from manual import Pid as pid, Reporting as Tank
Tanks = Ward = Kiln = Warehouse = make_shop = Tank
Smaller = gym.Wrapper
if "Plant-v0" not in gym.registry:
    gym.register("Plant-v0", Tank)
"""


def table(seed, actions, **names):
    """Decisions about customers, three for each, with the roles' columns renamed."""
    rng = np.random.default_rng(seed)
    age, choice = rng.integers(20, 80, ROWS), rng.integers(len(actions), size=ROWS)
    columns = {"episode": np.arange(ROWS) // 3, "step": np.arange(ROWS) % 3, "age": age}
    columns |= {"plan": rng.choice(["Pro", "Basic"], ROWS), "action": np.array(actions)[choice]}
    columns["reward"] = 100 + 60 * (choice == 1) * (age > 50) + rng.normal(0, 20, ROWS)
    return pl.DataFrame(columns).rename(names)


def offers(seed, *outcomes, **names):
    noise = np.random.default_rng([seed, 1]).normal(2, 0.5, (len(outcomes), ROWS))
    log = table(seed, ["none", "call", "voucher"], **names).drop("episode", "step")
    return log.with_columns(**dict(zip(outcomes, noise, strict=True)))


def write(**logs):
    for name, log in logs.items():
        log.write_csv(f"{name}.csv")


def _amounts():
    prices, names = np.linspace(10, 30, 201), {"action": "price", "reward": "profit"}
    sales, june = (table(seed, prices, **names).drop("episode", "step") for seed in (0, 1))
    write(sales=sales, june=june, today=june.select("age", "plan"))


def _decisions():
    write(past=offers(0), today=offers(1).select("age", "plan"))


def _fitting():
    names = {"episode": "patient", "step": "date", "action": "dose", "reward": "outcome"}
    visits, march = (table(seed, ["low", "high"], **names) for seed in (0, 1))
    write(visits=visits, march=march, today=march.select("age", "plan"))
    natac.train("CartPole-v1", out="runs/trained")


def _loop():
    names = {"action": "Offer", "reward": "Revenue", "plan": "Plan"}
    left_alone = pl.col("Satisfaction") + (pl.col("Offer") == "none")
    january, february = (
        offers(x, "Satisfaction", **names).with_columns(left_alone) for x in (0, 1)
    )
    customers = february.select("age", "Plan")
    january.write_excel("january.xlsx")
    customers.write_excel("customers.xlsx")
    write(february=february, customers=customers)
    roles = {"action": "Offer", "reward": "Revenue", "ignore": "Satisfaction"}
    natac.fit(january, one_step=True, out="runs/rule", **roles)
    old, new = (x.rename({"Offer": "action", "Revenue": "reward"}) for x in (january, february))
    return {"customers": customers, "old_log": old, "offers_with_rewards": new}


def _outcomes():
    write(past=offers(0, "days_in_hospital", "complaints", "spend", "satisfaction"))


def _plant():
    natac.collect(Tank, policy=Pid, noise=0.3, episodes=20, out="made.csv")
    names = {"action_0": "hot", "action_1": "cold", "reward": "margin", "episode": "shift"}
    history = pl.read_csv("made.csv").rename(names)
    write(history=history, now=history.drop("hot", "cold", "margin").head())


def _runs():
    for name in ("hopper", "hopper-2"):
        natac.train("Hopper-v5", algo="nac", out=f"runs/{name}")


def _scaling():
    Path("logs").mkdir()
    for seed, name in enumerate(("jan", "feb", "logs/all")):
        log = table(seed, ["none", "call"]).with_columns(pl.col("episode") + seed * ROWS)
        log.write_parquet(f"{name}.parquet")


def _verdict():
    visits, march = (
        table(x, ["none", "call"]).with_columns(guideline=pl.lit("call")) for x in (0, 1)
    )
    write(visits=visits, march=march)
    return {"log": visits, "np": np}


def _watching():
    natac.collect("CartPole-v1", episodes=50, out="demonstrations.csv")
    natac.train("Pendulum-v1", out="runs/pendulum")


def stand_ins(page):
    """It writes the page's files into the current folder, and gives its Python names."""
    for module in ("my_module", "plant", "clinic"):
        Path(f"{module}.py").write_text(SIMULATORS)
    own = getattr(sys.modules[__name__], f"_{page}", dict)() or {}
    return {"natac": natac, "frame": offers(2), "MyEnv": Pictures} | own

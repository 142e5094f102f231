import csv
import io
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import natac
from natac.cli.main import main
from natac.online.settings import ALGORITHMS
from natac.settings import COUNT

from support import SMALL, SMALL_FLAGS, Everything, command, offers, result_of

COMMANDS = ["train", "resume", "eval", "collect", "fit", "act", "compare", "report", "export"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_an_example(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    assert f"example:\n  natac {name} " in capsys.readouterr().out


def test_trains_help_fits_a_screen_and_its_settings_are_a_flag_away(capsys, monkeypatch):
    def shown(*flags):
        with pytest.raises(SystemExit, match="0"):
            main(["train", *flags])
        return capsys.readouterr().out

    monkeypatch.setenv("COLUMNS", "80")
    assert shown("--help").count("\n") <= 24
    assert "--kl" in shown("--settings") and "--clip" not in shown("--settings")
    assert "--clip" in shown("--settings", "ppo") == shown("--algo", "ppo", "--settings")
    assert all(f"--algo {algo}" in shown("--settings", algo) for algo in ALGORITHMS)


def test_help_prints_in_a_windows_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--settings"])


def test_help_loads_no_numerical_library_and_fit_loads_no_jax():
    offers(200).write_csv("log.csv")
    script = (
        "import sys; from natac.cli.main import build_parser, main\n"
        "build_parser(); assert 'numpy' not in sys.modules\n"
        "assert main(['fit', 'log.csv', '--one-step']) == 0; assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("text", "count"), [("200k", 200_000), ("1.5M", 1_500_000), ("1e6", 10**6)]
)
def test_counts(text, count):
    assert COUNT.parse("steps", text) == count


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("train CartPol-v1", "CartPole"),
        ("train nowhere:Env-v0", "nowhere"),
        ("train CartPole-v1 --steps lots", "--steps must be a whole number"),
        ("train CartPole-v1 --steps 1.5", "--steps must be a whole number"),
        ("train CartPole-v1 --gamma 2", "--gamma must be"),
        ("train CartPole-v1 --algo sac", "choose from auto, nac"),
        ("train CartPole-v1 --algo ppo --drop 3", "ppo has no setting --drop"),
        ("train CartPole-v1 --env-arg colour=red", "colour"),
        ("train CartPole-v1 --batch-size 1e9", "past the limit"),
        ("train CartPole-v1 --algo ppo --learning-rate 1e-3", "the nearest is --step-size"),
        ("train CartPole-v1 --n_steps 512", "the nearest is --batch-size"),
        ("compare CartPole-v1 --algo nac:use_sde=1 --out grid", "leave it out"),
        ("train", "required: ENV"),
        ("fit absent.csv", "Can't read absent.csv"),
        ("eval absent", "no run.json"),
        ("eval absent --one-step", "--one-step needs --log"),
        ("collect Hopper-v5 --episodes 1 --noise 0.1 --out log.csv", "give --policy"),
        ("compare CartPole-v1 --algo nac:3 --out grid", "nac-dd:drop=5"),
        ("report absent --out log.csv", "must end in .html"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(line, said, capfd, tmp_path):
    assert main(line.split()) == 2
    out, error = capfd.readouterr()
    assert said in error.splitlines()[-1]
    assert "Traceback" not in error
    assert not out and not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(natac.NatacError, match=r"\.\[tensorboard\]"):
        natac.train("CartPole-v1", tensorboard=True)


def test_own_environment_from_simulator_to_log_and_back():
    Path("mine.py").write_text(
        "import gymnasium, support\n"
        "gymnasium.register('Mine-v0', support.Drift, max_episode_steps=23)"
    )
    flags = ["--steps", "4k", "--env-arg", "fault=chatty", "--tensorboard", *SMALL_FLAGS]
    trained = result_of("train", "mine:Mine-v0", "--out", "trained", *flags)
    assert trained.keys() >= {"run", "algo", "steps", "seconds", "return_mean", "return_std"}
    assert result_of("eval", "trained")["return_mean"] == trained["return_mean"]
    assert result_of("resume", "trained") == trained
    assert b"episode_return" in next(Path("trained/tensorboard").iterdir()).read_bytes()

    result_of("collect", "mine:Mine-v0", "--episodes", 80, "--out", "log.csv.gz")
    fitted = result_of("fit", "log.csv.gz", "--gamma", 0.9)
    assert (fitted["episodes"], fitted["rows"], fitted["verdict"]) == (80, 1840, "better")
    assert result_of("eval", fitted["run"], "--env", "mine:Mine-v0")["return_mean"] > -13
    assert (
        result_of("eval", "trained", "--log", "log.csv.gz", "--gamma", 0.9)["verdict"] == "better"
    )
    Path("new.csv").write_text("obs_0\n3\n-3\n")
    assert command("act", "trained", "new.csv").stdout == "obs_0,action\n3,-1\n-3,1\n"


def test_a_nested_observation_goes_through_a_log():
    class OneChoice(Everything):
        action_space = Everything.action_space["rest"][0]

        def action_masks(self):
            return super().action_masks()[:3]

        def step(self, action):
            return (
                self.observation,
                float(action * (2 * self.observation["cue"] - 11)),
                True,
                False,
                {},
            )

    natac.collect(OneChoice, episodes=1000, out="log.parquet")
    run = natac.fit("log.parquet")
    assert len(run.policy.state_columns) == 9
    assert natac.evaluate(run, env=OneChoice, episodes=200)["return_mean"] == pytest.approx(
        0.75, abs=0.1
    )


def test_act_keeps_the_table_and_writes_no_formulas():
    log = offers().with_columns(pl.col("action").replace({"call": "=1+1", "none": "007"}))
    natac.fit(log, one_step=True, out="run")
    Path("new.csv").write_text("Who;AGE;Plan\n@ann;60,5;Pro\n-5;69;basic\nbo;30;Gold\n")
    done = command("act", "run", "new.csv", "--probabilities", "--greedy")
    header, first, second, _ = csv.reader(io.StringIO(done.stdout))
    assert header == ["Who", "AGE", "Plan", "action", "p_007", "p_=1+1", "p_discount"]
    assert (first[:4], second[:4]) == (
        ["'@ann", "60,5", "Pro", "'=1+1"],
        ["-5", "69", "basic", "007"],
    )
    assert sum(map(float, first[4:])) == pytest.approx(1)
    assert "1 of 3 rows" in done.stderr


def test_a_video_has_a_frame_for_each_step():
    import imageio.v2 as imageio

    run = natac.train("CartPole-v1", steps=200, **SMALL)
    steps = natac.evaluate(run, episodes=1, video="pole.mp4")["return_mean"]
    with imageio.get_reader("pole.mp4") as video:
        assert video.count_frames() == steps
    with pytest.raises(natac.NatacError, match="does not render"):
        natac.evaluate(natac.train("Drift-v0", steps=200, **SMALL), video="drift.mp4")


def test_compare_runs_a_grid_and_picks_up_where_it_stopped():
    line = [
        "compare",
        "support:Drift-v0",
        "--algo",
        "nac,nac:drop=3",
        "--out",
        "grid",
        "--track",
        "distance",
        *SMALL_FLAGS,
    ]
    first = result_of(*line, "--steps", 1200, "--seeds", 1)["results"]
    written = Path("grid/nac-seed0/run.json").stat().st_mtime_ns
    second = result_of(*line, "--steps", 1200, "--seeds", 2)["results"]
    assert Path("grid/nac-seed0/run.json").stat().st_mtime_ns == written
    assert [row["returns"][0] for row in second] == [row["return_mean"] for row in first]
    assert second[0]["distance_total"] == pytest.approx(-second[0]["return_mean"])
    one, other = second[0]["returns"]
    assert second[0]["high"] - second[0]["low"] == pytest.approx(
        12.706 * abs(one - other), rel=1e-4
    )
    assert natac.load("grid/nac_drop_3-seed1").config["settings"]["drop"] == 3
    assert pl.read_csv("grid/results.csv")["entry"].to_list() == ["nac", "nac:drop=3"]
    assert Path("grid/curves.png").exists()
    with pytest.raises(natac.NatacError, match="other steps"):
        natac.compare(
            "support:Drift-v0", algo="nac", out="grid", steps=2400, envs=4, batch_size=200
        )
    with pytest.raises(natac.NatacError, match="other settings"):
        natac.compare("support:Drift-v0", algo="nac", out="grid", steps=1200, envs=4)

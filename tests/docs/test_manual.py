import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

import natac
from natac.cli.main import build_parser, main
from natac.training.request import read_budget

from manual import PAGES, blocks, commands, stand_ins
from support import ROOT

QUICK = ("decisions", "papers", "python")
OTHER_PACKAGES = ("minigrid", "envpool", "gymnax", "popgym", "mpe2")


def can_run(text):
    """A cluster has tests of its own."""
    lacks = any(x in text and not find_spec(x) for x in OTHER_PACKAGES)
    return not lacks and "--ray" not in text


@pytest.mark.parametrize(
    "page",
    [pytest.param(x, marks=pytest.mark.slow if x not in QUICK else ()) for x in PAGES if blocks(x)],
)
def test_a_page_s_snippets_run_in_order(page, monkeypatch, capfd):
    for module in ("train", "compare"):
        monkeypatch.setattr(f"natac.api.{module}.read_budget", lambda *_: read_budget(600, None))
    monkeypatch.syspath_prepend(Path.cwd())
    names = stand_ins(page)
    for language, text in blocks(page):
        if language == "python" and can_run(text):
            exec(text, names)
        for words, target in commands(text) if language == "sh" else ():
            if can_run(" ".join(words)):
                words = [str(y) for x in words for y in (Path().glob(x) if "*" in x else [x])]
                status, (said, complaint) = main(words), capfd.readouterr()
                assert status == 0 and said, (words, complaint)
                Path(target or "said.txt").write_text(said)
        if not can_run(text) and page == "teams":
            pytest.skip("needs mpe2")


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for language, text in blocks(page):
        for words, _ in commands(text) if language == "sh" else ():
            assert build_parser().parse_args(words).command
    for target, anchor in re.findall(
        r"\]\((?!http)([^#)]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


@pytest.mark.parametrize("name", [x for x in natac.__all__ if x.islower()])
def test_the_python_page_names_a_function_s_arguments_and_no_others(name):
    text = (ROOT / "docs/python.md").read_text("utf-8")

    def named_under(title):
        section = text.partition(f"### {title}\n")[2].partition("\n#")[0].partition("| key |")[0]
        cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.M))
        return set(re.findall(r"`(\w+)`", cells)), "#arguments-about-a-log" in cells

    named, reads_a_log = named_under(f"`{name}`")
    if reads_a_log:
        named |= named_under("Arguments about a log")[0]
    named -= {"state", "categorical"} if name == "evaluate" else set()
    assert named == set(inspect.signature(getattr(natac, name)).parameters)

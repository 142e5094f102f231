"""Decision policies by natural actor-critic, from a simulator or from a log.

The names here, and `natac.tabular`, are the public interface. Each loads on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from natac.errors import NatacError, NatacWarning

if TYPE_CHECKING:
    from natac.api.act import act
    from natac.api.collect import collect
    from natac.api.compare import compare
    from natac.api.evaluate import evaluate
    from natac.api.fit import fit
    from natac.api.run import Run, load
    from natac.api.score import score
    from natac.api.share import export, report
    from natac.api.train import resume, train

_HOMES = {
    "Run": "run",
    "act": "act",
    "collect": "collect",
    "compare": "compare",
    "evaluate": "evaluate",
    "export": "share",
    "fit": "fit",
    "load": "run",
    "report": "share",
    "resume": "train",
    "score": "score",
    "train": "train",
}
__all__ = [
    "NatacError",
    "NatacWarning",
    "Run",
    "act",
    "collect",
    "compare",
    "evaluate",
    "export",
    "fit",
    "load",
    "report",
    "resume",
    "score",
    "train",
]


def __getattr__(name: str) -> Any:
    if name == "tabular":
        return importlib.import_module("natac.tabular")
    if name not in _HOMES:
        raise AttributeError(f"module 'natac' has no attribute {name!r}")
    return getattr(importlib.import_module(f"natac.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

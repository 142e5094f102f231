"""Storing what `fit` makes."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from natac.errors import NatacError
from natac.logs.policy import FittedPolicy
from natac.logs.schema import Schema
from natac.offline.features import Custom, Features, OneHot, Radial
from natac.offline.policy import Gaps, Linear, SoftmaxPolicy
from natac.runs.files import prefixed, read_arrays, reading, under, write_arrays
from natac.runs.folder import POLICY, read_record

KINDS: dict[str, Any] = {"one-hot": OneHot, "radial": Radial, "own": Custom}


def features_kind(features: Features) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(features, kind))


def save_policy(run: Path, policy: FittedPolicy) -> None:
    softmax = policy.softmax
    features: Any = softmax.features
    stored = {x.name: getattr(features, x.name) for x in fields(features) if x.name != "function"}
    arrays = (
        prefixed("features", stored)
        | prefixed("logger", softmax.logger._asdict())
        | prefixed("learned", softmax.learned._asdict())
        | prefixed("gaps", softmax.gaps._asdict() if softmax.gaps else {})
    )
    details = {"features": features_kind(features), "schema": policy.schema.to_json()}
    write_arrays(run / POLICY, arrays, details)


def load_policy(run: Path, function: Callable[..., Any] | None) -> FittedPolicy:
    arrays, details = read_arrays(run / POLICY)
    with reading(run / POLICY):
        if "spelling" not in details["schema"]:
            details["schema"]["spelling"] = _spelling_of_format_1(read_record(run)["columns"])
        schema, stored = Schema.from_json(details["schema"]), under("features", arrays)
        features: Features
        if details["features"] != "own":
            features = KINDS[details["features"]](**stored)
        elif function is None:
            raise NatacError(
                f"{run} was fitted with your own features: "
                "pass them again in Python, as natac.load(run, features=...)."
            )
        else:
            features = Custom(schema.feeding(function), int(stored["size"]), float(stored["gain"]))
        logger, learned = (Linear(**under(name, arrays)) for name in ("logger", "learned"))
        gaps = Gaps(**under("gaps", arrays)) if under("gaps", arrays) else None
        return FittedPolicy(SoftmaxPolicy(features, logger, learned, gaps), schema)


def _spelling_of_format_1(columns: dict[str, Any]) -> dict[str, Any]:
    """It kept only the flags that `fit` was given, and took 1.234 as a fraction without one."""
    decimal = columns.get("decimal") or "point"
    dialect = ";" if decimal == "comma" else ","
    return {"decimal": decimal, "dialect": dialect, "date_order": columns.get("date_order")}

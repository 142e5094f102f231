"""The parts of a policy as one flat dict of arrays, which can hold no code."""

from typing import Any

from natac.errors import NatacError


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    start = f"{prefix}."
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def needs_own(keyword: str) -> NatacError:
    return NatacError(
        f"The policy acts through your own {keyword}, which a run does not store: "
        f"open it in Python, as natac.load(run, {keyword}=...)."
    )

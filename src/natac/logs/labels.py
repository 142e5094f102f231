"""Labels, of actions or of categories: matched loosely, given back as they were typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from natac.errors import warn

Label = str | int | float | bool | None
WORDS = {
    **dict.fromkeys(["true", "yes", "wahr", "vrai"], 1.0),
    **dict.fromkeys(["false", "no", "falsch", "faux"], 0.0),
}
FLAGS = WORDS | {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}
FLAG_KEYS = FLAGS | {"1": 1.0, "0": 0.0}
JOINT = " + "
"""Between the parts of an action that is several decisions."""
STRAY = ".,;:!*'\"\0"


def fold(text: str) -> str:
    """Without letter case, and with one form for each accented or full-width letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def label_key(label: Label) -> str:
    """Equal for 1 and 1.0, and for Pro and PRO; different for 007 and 7."""
    text = "" if label is None else " ".join(fold(str(label)).split())
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        return text.replace(",", "")
    if number := re.fullmatch(r"(-?\d+)[.,](\d*?)0*", text):
        text = f"{number[1]}.{number[2]}".rstrip(".")
    return "0" if text == "-0" else text


def exact_key(label: Label) -> str:
    """The same, but different for 1.1 and 1.10, which may be two versions."""
    key = label_key(label)
    zeros = re.fullmatch(r"-?\d+[.,]\d*[1-9](0+)", str(label).strip())
    return key + zeros[1] if zeros and "." in key else key


def told_apart(labels: Iterable[Label]) -> set[str]:
    """The `label_key`s that have two spellings side by side, as 1.1 and 1.10 do."""
    counts = Counter(map(label_key, set(map(exact_key, labels))))
    return {key for key, count in counts.items() if count > 1}


def _as_typed(label: Label) -> str:
    """Without the differences that a program, and not a person, makes: 1.0, -0, a loose accent."""
    text = re.sub(r"[.,]00?$", "", unicodedata.normalize("NFC", str(label)).casefold())
    return "0" if text == "-0" else text


def label_column(column: pl.Series) -> pl.Series:
    """The column in a type that JSON can hold."""
    if column.dtype.is_integer() or column.dtype in (pl.Boolean, pl.String, pl.Float64):
        return column
    text = column.cast(pl.String)
    return text.cast(pl.Float64) if column.dtype.is_float() else text


def id_text(column: pl.Series) -> pl.Series:
    """Equal for 17 and 17.0, whatever type each file gave the column."""
    return column.cast(pl.String).str.replace(r"^(\d+)\.00?$", "$1")


def count_labels(column: pl.Series) -> dict[Label, int]:
    return dict(column.alias("label").value_counts().iter_rows())


class Labels:
    """A vocabulary. It may grow, and a label keeps its code."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.labels = list(labels)
        self._exact = {exact_key(label): code for code, label in enumerate(self.labels)}
        apart = told_apart(self.labels)
        loose = {label_key(label): code for code, label in enumerate(self.labels)}
        self.keys = {key: code for key, code in loose.items() if key not in apart} | self._exact
        """Each key that stands for a label, with its code."""
        flags = {FLAG_KEYS.get(key): code for key, code in loose.items() if key}
        if None not in flags:
            self.keys = {x: flags[on] for x, on in FLAG_KEYS.items() if on in flags} | self.keys

    def __len__(self) -> int:
        return len(self.labels)

    def code(self, label: Label) -> int:
        """One past the last code for a label that is not known."""
        return self.keys.get(exact_key(label), self.keys.get(label_key(label), len(self)))

    def named(self, label: Label) -> int:
        """`code` for what the user typed. No spreadsheet has added or dropped a zero there."""
        code = self.code(label)
        are_texts = code < len(self) and isinstance(label, str) and type(self.labels[code]) is str
        is_other = are_texts and "." in label_key(label) and exact_key(label) not in self._exact
        return len(self) if is_other else code

    def codes(self, column: pl.Series) -> np.ndarray:
        column = label_column(column)
        distinct = column.drop_nulls().unique()
        codes = pl.Series([self.code(label) for label in distinct], dtype=pl.Int32)
        coded = column.replace_strict(
            distinct, codes, default=self.code(None), return_dtype=pl.Int32
        )
        return coded.to_numpy()

    def extended(
        self,
        counts: Counter[Label],
        column: str,
        from_text: bool,
        apart: Collection[str] | None = None,
    ) -> "Labels":
        """With the new labels after the old, in sorted order, each in its commonest spelling.
        `apart` is what `told_apart` gave within each file, if there were several."""
        apart = {*(told_apart(counts) if apart is None else apart), *told_apart(self.labels)}
        spellings: dict[str, Label] = {}
        for label in sorted(counts, key=lambda label: (-counts[label], str(label))):
            key = label_key(label)
            kept = spellings.setdefault(exact_key(label) if key in apart else key, label)
            if str(kept).casefold() == str(label).casefold() and str(kept) != str(label):
                warn(f"In column {column!r}, labels that differ only in letter case count as one.")
            elif _as_typed(kept) != _as_typed(label):
                warn(
                    f"In column {column!r}, {kept!r} and {label!r} count as one label: "
                    "if they are two, tell them apart with a letter."
                )
        for key, label in spellings.items():
            if key != (bare := key.strip(STRAY)) and bare in spellings:
                warn(
                    f"In column {column!r}, {label!r} and {spellings[bare]!r} count as two labels: "
                    "if they are one, spell them alike."
                )
                break
        new = [
            label
            for key, label in spellings.items()
            if key not in (self._exact if label_key(label) in apart else self.keys)
        ]
        return Labels([*self.labels, *sorted(_whole(new, from_text), key=_natural_order)])


def _whole(labels: Sequence[Any], from_text: bool) -> Sequence[Label]:
    """A file has no types, so there 3 is a number. Floats that are all whole were once integers."""
    present = [label for label in labels if label is not None]
    typed_plainly = from_text and all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(x)) for x in present)
    if typed_plainly or all(isinstance(x, float) and x.is_integer() for x in present):
        return [None if label is None else int(label) for label in labels]
    return labels


def _natural_order(label: Label) -> tuple[float, str]:
    key = label_key(label)
    return (float(key) if re.fullmatch(r"-?\d+(\.\d+)?", key) else np.inf), exact_key(label)

"""What every reader is asked for, and how it finds and names the columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from natac.errors import NatacError
from natac.logs.tables import missing_columns, same_name

SEARCH_LINES = 200
Place = TypeVar("Place")


class Request(NamedTuple):
    wanted: dict[str, str]
    """From each column that must be there to the advice for when it is not."""
    encoding: str
    stand_ins: Sequence[tuple[str, Sequence[str]]] = ()
    """A wanted column, and others that together will do in its place."""

    def absent(self, names: list[str]) -> dict[str, str]:
        present = set(map(same_name, names))
        present |= {
            same_name(x) for x, others in self.stand_ins if {*map(same_name, others)} <= present
        }
        return {x: advice for x, advice in self.wanted.items() if same_name(x) not in present}

    def find_header(self, source: str, candidates: Iterable[tuple[Place, list[str]]]) -> Place:
        """The place of the first candidate that holds every wanted column."""
        rejected = []
        for place, cells in candidates:
            if "".join(cells).strip(" ,;|\t"):
                if not self.absent(cells):
                    return place
                rejected.append(cells)
        if not rejected:
            raise NatacError(f"{source} is empty: give a table with a header and rows.")
        nearest = min(rejected, key=lambda cells: (len(self.absent(cells)), -len(cells)))
        raise self.complaint(source, nearest)

    def complaint(self, source: str, names: list[str]) -> NatacError:
        self.refuse_whole_episodes(source, names)
        return missing_columns(source, self.absent(names), names)

    def refuse_whole_episodes(self, source: str, names: list[str]) -> None:
        """Lists become numbered columns. If all the wanted ones did, each row is an episode."""
        listed = {re.sub(r"^.*_0_|s?_0$", "", same_name(name)) for name in names}
        absent = set(map(same_name, self.absent(names)))
        if len(absent) == len(self.wanted) > 0 and absent <= listed:
            raise NatacError(
                f"{source} holds a list of decisions in each row, as a whole episode does: "
                "give one row per decision, with a column that names its episode."
            )


def column_names(header: list[str], source: str) -> list[str]:
    """Trimmed names, with `Unnamed: N` for a blank one, as pandas writes it."""
    names = [name.strip() or f"Unnamed: {place}" for place, name in enumerate(header)]
    for name, count in Counter(names).items():
        if re.fullmatch(r"\*|\^.*\$", name):  # Polars takes these for patterns.
            raise NatacError(f"{source} has a column named {name!r}, like a pattern: rename it.")
        if count > 1:
            raise NatacError(f"{source} has two columns named {name!r}: rename one.")
    return names

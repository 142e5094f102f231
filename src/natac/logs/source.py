"""A log's source as batches, in the columns that its flags name."""

from collections.abc import Iterator, Mapping
from typing import Any

from natac.logs import rounds
from natac.logs.columns import Columns
from natac.logs.joint import Joint, split_names
from natac.logs.readers.batches import in_batches, read_parts
from natac.logs.readers.header import Request
from natac.logs.tables import Table, find_column, missing_columns


class Source:
    def __init__(self, given: Any, columns: Columns, earlier: Mapping[str, Any]) -> None:
        """`earlier` has a run's flags, whose columns its own log had."""
        self._given, self._columns = given, columns
        self._names: list[str] | None = None
        self.action = Joint(stem := columns.action or "action", columns.amount)
        self._proposed = Joint(columns.proposed, columns.amount)
        stand_ins = filter(None, [split_names(stem), [f"{stem}_0"], rounds.WRITTEN])
        self._request = Request(columns.wanted(), columns.encoding, [(stem, x) for x in stand_ins])
        named = {role: getattr(columns, role) for role in rounds.WRITTEN}
        self._unproven = {
            name: f"name the right one with --{role}"
            for role, name in named.items()
            if name and name != earlier.get(role)
        }

    def _parts(self) -> Iterator[Table]:
        """act's columns stand in only for ones that some part has, so that a slip is not obeyed."""
        absent, names = self._unproven, []
        for table in read_parts(self._given, self._request):
            table = self._proposed(self.action(table))
            names = table.names
            absent = {x: advice for x, advice in absent.items() if not find_column(names, x)}
            is_several = self._columns.amount and self.action.names
            yield table if is_several else rounds.in_the_logs_names(table, self._columns)
        if absent and names:
            raise missing_columns("The table", absent, names)

    def batches(self) -> Iterator[Table]:
        names = self._names
        return in_batches(rounds.with_columns(x, names) if names else x for x in self._parts())

    def align_rounds(self) -> bool:
        """Whether parts that differ in their columns can be read as one log, from now on."""
        self._names = rounds.shared_columns(self._parts(), self._columns)
        return self._names is not None

"""JSON Lines: one object a row."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from natac.errors import NatacError
from natac.logs.readers.delimited import open_text
from natac.logs.readers.frames import series_of
from natac.logs.readers.header import Request
from natac.logs.tables import Table

LINES_AT_ONCE = 100_000


def read_json_lines(path: Path, request: Request) -> Iterator[Table]:
    names: dict[str, None] = {}
    with open_text(path, request.encoding) as file:
        numbered = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        while lines := dict(islice(numbered, LINES_AT_ONCE)):
            request.refuse_whole_episodes(str(path), list(_record(path, *min(lines.items()))))
            records = [_record(path, *line) for line in lines.items()]
            names |= {name: None for record in records for name in record}
            columns = [series_of(x, [record.get(x) for record in records]) for x in names]
            yield Table.at(pl.DataFrame(columns), f"{path}, line", list(lines))


def _record(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        items = json.loads(line, parse_int=lambda x: x if len(x) > 18 else int(x)).items()
    except (ValueError, AttributeError):
        problem = "is not a JSON object: mend or delete it"
        raise NatacError(f"{path}, line {number} {problem}.") from None
    return dict(cell for name, value in items for cell in _spread(name, value))


def _spread(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _spread(f"{name}_{key}", part)
    else:
        yield name, str(value) if isinstance(value, bool) else value

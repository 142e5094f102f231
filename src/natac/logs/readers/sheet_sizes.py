"""How far a workbook's sheets reach, found in a fixed amount of memory before any is loaded.

The library holds a sheet as one rectangle, so a single stray cell can ask for hundreds of GB.
"""

import re
from functools import reduce
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from natac.errors import NatacError

MAX_CELLS = 5_000_000
MAX_UNZIPPED_BYTES = 400_000_000
CHUNK_BYTES, LONGEST_TAG = 2**20, 200
FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d+)["'][^>]*(?<!/)><[^/]""")
CURE = "delete any stray cells, or save the table as CSV or Parquet, which have no such limit"


class SheetSizes:
    def __init__(self, path: Path, archive: ZipFile) -> None:
        self._path, self._archive = path, archive
        size = sum(x.file_size for x in archive.infolist() if "/media/" not in x.filename)
        if size > MAX_UNZIPPED_BYTES:
            raise NatacError(
                f"{path} unzips to {size / 1e6:,.0f} MB, past the limit of "
                f"{MAX_UNZIPPED_BYTES / 1e6:,.0f} MB for a workbook: {CURE}."
            )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        self._parts = {
            sheet.get("name"): str(PurePosixPath("/xl", targets[link])).lstrip("/")
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(
                ".//{*}sheet"
            )
            for key, link in sheet.items()
            if key.endswith("}id")
        }

    def refusal(self, sheet: str) -> NatacError | None:
        """If the sheet is too large to load."""
        column, row, tail = b"A", 1, b""
        with self._archive.open(self._parts[sheet]) as part:
            while chunk := part.read(CHUNK_BYTES):
                cells, tail = FILLED_CELL.findall(tail + chunk), chunk[-LONGEST_TAG:]
                column = max({column, *(x for x, _ in cells)}, key=_number)
                row = max(row, *(int(x) for x in {b"1", *(x for _, x in cells)}))
                if _number(column) * row > MAX_CELLS:
                    return NatacError(
                        f"Sheet {sheet!r} of {self._path} reaches column {column.decode()} and row "
                        f"{row:,}, past the limit of {MAX_CELLS:,} cells: {CURE}."
                    )
        return None


def _number(column: bytes) -> int:
    return reduce(lambda total, letter: 26 * total + letter - ord("@"), column, 0)

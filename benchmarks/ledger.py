"""A CSV file of results that grows a few rows at a time, so that a benchmark can be resumed."""

import csv
from pathlib import Path


class Ledger:
    def __init__(self, name, columns):
        self.path, self.columns = Path(__file__).parent / "results" / name, columns

    def rows(self):
        if not self.path.exists():
            return []
        with self.path.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    def add(self, *rows):
        with self.path.open("a", newline="", encoding="utf-8") as file:
            header = [] if file.tell() else [self.columns]
            csv.writer(file, lineterminator="\n").writerows([*header, *rows])

"""Reading cells as times. Only forms with one meaning are read."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from natac.logs.tables import Table, same_name

DAY = 86_400_000_000
ORDERS = {
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "ymd": ("%y-%m-%d",),
}
_DAYS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%Y-%m", "%m-%Y", "%b-%Y")
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = (
    r"(?i)^\d{4}[/.-]\d\d?[/.-]\d|^\d{4}[/-]\d\d$|^\d\d?[/.-] ?\d\d?[/.-] ?\d{2,4}\b|^\d\d?:\d\d"
    rf"|\b{_MONTH}\.?[ -](\d\d?\w*,? ([\d:]+ )?)?\d{{4}}|\d[ ./-]+{_MONTH}[ .,/-]+\d\d"
)
_MONTH_AND_YEAR = r"^(0?[1-9]|1[0-2])[/.-](19|20)\d\d$"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?<day>.*?)(?:(?:^|T|,? +(?:at )?)"
    r"(?<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?:(?<half>[ap])\.?m\b\.?)? ?(?<zone>.*))?$"
)


def looks_like_time(column: pl.Series) -> bool:
    if column.dtype.is_temporal() or column.dtype not in (pl.String, pl.Float64):
        return column.dtype.is_temporal()
    cells = column.drop_nulls().head(1000).cast(pl.String)
    months = len(cells) > 0 and cells.str.contains(_MONTH_AND_YEAR).all()
    return months or 2 * cells.str.contains(_TIME).sum() > len(cells)


def holds_times(column: pl.Series) -> bool:
    """Also numbers, such as seconds since 1970, whose column is named as a time."""
    name = same_name(column.name)
    if looks_like_time(column) or not re.search(r"(^|_)(timestamp|datetime|date)$", name):
        return looks_like_time(column)
    counts = column.drop_nulls().cast(pl.String).str.replace(",", ".").cast(float, strict=False)
    # As a date, 10,000 is a spreadsheet's 1927. `days_to_date` and `up_to_date` are no dates.
    is_date = (counts > 10_000).all() and not name.endswith("to_date")
    return 2 * counts.count() > len(counts) and (is_date or not name.endswith("_date"))


class Times:
    """Reads one column's times as microseconds since 1970, batch by batch."""

    def __init__(self, order: str | None, remembered: str | None = None) -> None:
        self._remembered, self.clock_only = remembered, False
        self._zones: dict[str, None] = {}
        self._days: dict[str, dict[str, int | None]] = {
            x: {} for x in ([order] if order else ORDERS)
        }
        """Every date so far, under each order of day, month and year that reads them all."""

    @property
    def order(self) -> str | None:
        return next(iter(self._days)) if len(self._days) == 1 else None

    def read(self, table: Table, name: str) -> np.ndarray:
        column = table.frame[name]
        if column.dtype == pl.Duration:
            return column.dt.total_microseconds(fractional=True).to_numpy()
        if column.dtype == pl.Datetime:
            zone = "UTC" if getattr(column.dtype, "time_zone", None) else ""
            self._check_zones(table, name, pl.repeat(zone, len(column), eager=True))
            return column.dt.epoch("us").to_numpy() + column.dt.nanosecond().to_numpy() % 1000 / 1e3
        parts = column.cast(pl.String).str.extract_groups(_PARTS).struct.unnest()
        half = (parts["half"].str.to_uppercase() + "M").fill_null("")
        clock = parts["clock"].str.replace(",", ".") + half
        times = clock.str.to_time(_CLOCKS[0], strict=False)
        for form in _CLOCKS[1:]:
            if times.count() < clock.count():
                times = times.fill_null(clock.str.to_time(form, strict=False))
        dateless = parts["day"] == ""
        self.clock_only |= dateless.any()
        unread = (times.is_null() & clock.is_not_null()) | (dateless != self.clock_only)
        table.refuse(unread, name, "{} is not a time; write it as 2024-01-31 14:30")
        offsets = parts["zone"].replace_strict(
            {zone: _offset(zone) for zone in parts["zone"].drop_nulls().unique()} or {"": None},
            default=None,
            return_dtype=pl.Int64,
        )
        self._check_zones(table, name, parts["zone"].set(offsets.is_not_null(), "UTC"))
        moments = self._read_days(table, name, parts["day"]) * DAY - offsets.fill_null(0)
        return (moments + times.to_physical().fill_null(0) / 1000).to_numpy()

    def _check_zones(self, table: Table, name: str, zones: pl.Series) -> None:
        """Names such as EST have several meanings, so they order rows only if all share one."""
        self._zones |= dict.fromkeys(zones.drop_nulls().unique(maintain_order=True))
        problem = "{} is in another time zone than the rows before; give each an offset, as +02:00"
        table.refuse(zones != next(iter(self._zones), ""), name, problem)

    def _read_days(self, table: Table, name: str, days: pl.Series) -> pl.Series:
        earlier = dict(next(iter(self._days.values())))
        for text in days.drop_nulls().unique(maintain_order=True):
            for order, known in self._days.items():
                known[text] = known[text] if text in known else _day(text, order)
            readers = {x: known for x, known in self._days.items() if known[text] is not None}
            if not readers:
                problem = "{} is no date in the order of the others; write it as 2024-01-31"
                table.refuse(days == text, name, problem)
            self._days = readers
        if self._remembered in self._days:
            self._days = {str(self._remembered): self._days[str(self._remembered)]}
        readings = list(self._days.values())
        ranks = {tuple(pl.Series(list(x.values()), dtype=pl.Int64).rank()) for x in readings}
        if len(ranks) > 1 or not earlier.items() <= readings[0].items():
            problem = "{} may be day, month or year first; say --date-order dmy, mdy or ymd"
            table.refuse(days.str.contains(r"^\d\d?\D+\d\d?\D"), name, problem)
        return days.replace_strict(readings[0] or {"": 0}, default=None, return_dtype=pl.Int64)


def _day(text: str, order: str) -> int | None:
    """Days since 1970, and 0 where there is no date."""
    text = re.sub(_MONTH, r"\1", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    text = re.sub(r"[ ,./-]+", "-", text).strip("-")
    for form in (*_DAYS, *ORDERS[order]):
        with suppress(ValueError):
            return (datetime.strptime(text, form) - datetime(1970, 1, 1)).days
    return None if text else 0


def _offset(zone: str) -> int | None:
    found = re.fullmatch(r"(?i)(?:z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?", zone)
    if not zone or not found:
        return None
    minutes = 60 * int(found[2] or 0) + int(found[3] or 0)
    return (-minutes if found[1] == "-" else minutes) * 60_000_000

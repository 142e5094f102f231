"""A reader for each format, behind `read_tables`."""

from natac.logs.readers.batches import read_tables

__all__ = ["read_tables"]

"""Reading a pupil file: ``files`` opens it, ``table`` finds the table, and ``cells`` types it."""

from vatools.reading.files import read_table

__all__ = ["read_table"]

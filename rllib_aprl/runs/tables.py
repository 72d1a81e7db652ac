"""Tables of results: Parquet for programs, and a CSV copy for people."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow
import pyarrow.parquet

from rllib_aprl import files
from rllib_aprl.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1

_VERSION_KEY = b"format_version"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_rows(stem: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """As Parquet alone."""
    _write_parquet(stem, pyarrow.Table.from_pylist(list(rows)))


def write_table(stem: Path, table: "DataFrame", csv: bool = True) -> None:
    _write_parquet(stem, pyarrow.Table.from_pandas(table, preserve_index=False))
    if csv:
        write_csv(_with_suffix(stem, ".csv"), table)


def write_csv(path: Path, table: "DataFrame") -> None:
    text = table.astype(object).map(_for_spreadsheets).to_csv(index=False, lineterminator="\r\n")
    files.write_bytes(path, text.encode())


def remove_table(stem: Path) -> None:
    for suffix in (".parquet", ".csv"):
        _with_suffix(stem, suffix).unlink(missing_ok=True)


def read_table(stem: Path) -> "DataFrame | None":
    """None if it has not been written."""
    path = _with_suffix(stem, ".parquet")
    if not path.exists():
        return None
    try:
        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file).read()
        version = int((table.schema.metadata or {}).get(_VERSION_KEY, FORMAT_VERSION))
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it, and repeat the command that wrote it."
        ) from error
    files.check_version(path, version, FORMAT_VERSION)
    return table.to_pandas()


def _write_parquet(stem: Path, table: pyarrow.Table) -> None:
    versioned = table.replace_schema_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
    with files.file_aside(_with_suffix(stem, ".parquet")) as aside, aside.open("wb") as file:
        pyarrow.parquet.write_table(versioned, file)


def _with_suffix(stem: Path, suffix: str) -> Path:
    return stem.with_name(stem.name + suffix)  # `with_suffix` would cut a name such as noise_0.5


def _for_spreadsheets(cell: object) -> object:
    """A leading apostrophe keeps text that looks like a formula from being run as one."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

"""Add to each row the fields of the row with the same id in another file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from cotstates.errors import require
from cotstates.traces.field_names import plain_name
from cotstates.traces.loading import values
from cotstates.traces.loading.fields import Fields, Record
from cotstates.traces.loading.file_types import read_rows
from cotstates.traces.loading.folders import find_files
from cotstates.traces.loading.layouts import Layout
from cotstates.traces.loading.row import Row


def joined(rows: Iterable[Row], path: Path, key: str, notes: list[str]) -> Iterator[Row]:
    """A field that both rows have, with different values, is added as `joined_<name>`."""
    others = _by_id(path, key)
    unused = dict.fromkeys(others)
    for row in rows:
        id = _id(row, key)
        require(id in others, f"{row.where}: {path} has no row whose {key} is {id!r}.")
        unused.pop(id, None)
        own = {plain_name(name): value for name, value in row.data.items()}
        added = {}
        for name, value in others[id].data.items():
            if plain_name(name) not in own:
                added[name] = value
            elif str(own[plain_name(name)]) != str(value):
                added[f"joined_{name}"] = value
        yield row._replace(data={**row.data, **added})
    if unused:
        notes.append(
            f"{len(unused)} of the {len(others)} rows of {path} have no row here, such as "
            f"{next(iter(unused))!r}, and count nowhere."
        )


def _by_id(path: Path, key: str) -> dict[str, Row]:
    layout = Layout(row_keys=frozenset({plain_name(key)}), key_field=key)
    rows: dict[str, Row] = {}
    for file in find_files(path).files:
        for row in read_rows(file, layout):
            first = rows.setdefault(id := _id(row, key), row)
            require(
                first is row or first.data == row.data,
                f"{row.where}: the {key} {id!r} is also at {first.where}, so it is unclear "
                "which of the two to join.",
            )
    return rows


def _id(row: Row, key: str) -> str:
    id = Record(row, Fields(id=key)).get("id", values.name)
    require(id, f"{row.where}: no {key!r} to join by. Name the field with dataset.join_on=<name>.")
    return str(id)

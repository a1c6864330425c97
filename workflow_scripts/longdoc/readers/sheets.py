"""The one kind of sheet that asks people for decisions: its rows, and reading them back."""

import difflib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from longdoc.base.formats import SHEET_DOCUMENTS_SUFFIX
from longdoc.base.text import csv_text, is_from_mimic
from longdoc.errors import LongdocError
from longdoc.readers import names
from longdoc.readers.decisions import Decision, content_key
from longdoc.readers.labels import as_text
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import InputTable

DECISION = "your_decision"
_COLUMNS = ["id", "given", "predicted", "suggestion", "probability", DECISION, "text", "key"]
EXCERPT, _EXCERPT_TO_MATCH = 3000, 250  # in characters
_WITHHELD = (
    "(No text is shown, since document {} has a mark like those that de-identify MIMIC-III.)"
)
_EDIT = re.compile(r"(?i)(change to|add|remove) (.+)")
_KEEP, _ACCEPT, _DROP = ("keep", "confirm", "confirmed"), ("accept",), ("drop", "delete", "remove")
_YES = ("ok", "yes", "y", "x", "correct", "right", "true")
_NO = ("no", "n", "wrong", "false", "?")
_HELP = "Write the labels, or keep, accept or drop."


def excerpts(
    ids: Sequence[str], texts: Sequence[str], rows: Iterable[int], length: int = EXCERPT
) -> list[str]:
    """Return the start of these rows' texts, unless any text is from MIMIC-III."""
    marked = next((n for n, text in enumerate(texts) if is_from_mimic(text)), None)
    if marked is not None:
        return [_WITHHELD.format(ids[marked]) for _ in rows]
    words = (" ".join(texts[row][: 4 * length].split()) for row in rows)
    return [text[:length] + " …" * (len(text) > length) for text in words]


class SheetRow(NamedTuple):
    id: str
    given: Sequence[str]
    predicted: Sequence[str]
    suggestion: str
    probability: float
    excerpt: str
    key: str


def sheet_text(rows: Iterable[SheetRow], documents: Path | None = None) -> str:
    """Return the sheet as CSV. `documents` is the file of its whole texts, if any."""
    place = [str(documents.absolute())] if documents else []
    lines: list[Sequence[object]] = [_COLUMNS + ["documents"] * len(place)]
    for row in rows:
        labels = "; ".join(row.given), "; ".join(row.predicted), row.suggestion
        lines.append([row.id, *labels, round(row.probability, 3), "", row.excerpt, row.key, *place])
    return f"\ufeff{csv_text(lines)}"  # the byte order mark tells Excel that this is UTF-8


def open_sheet(path: Path) -> InputTable | None:
    """Return the file's table if it has the column of decisions."""
    from longdoc.readers.sources import open_table  # reports write sheets without its libraries

    table = open_table(str(path), FileOptions(path=str(path), label=[DECISION, "key", "id"]))
    return table if DECISION in map(_heading, table.columns) else None


def _heading(column: str) -> str:
    return names.key(column).replace(" ", "_")


def filled_rows(table: InputTable) -> list[tuple[str, dict[str, str]]]:
    """Return the place and the cells of each row that has a decision."""
    rows = ((r.place, {_heading(k): as_text(v) for k, v in r.cells.items()}) for r in table.rows())
    return [(place, cells) for place, cells in rows if cells.get(DECISION)]


def whole_texts(sheet: Path, rows: Iterable[dict[str, str]]) -> dict[str, str]:
    """Return, by key, the texts that `predict --sheet` wrote beside a sheet, or where it says."""
    files = {Path(row.get("documents") or sheet) for row in rows} | set(sheet.parent.iterdir())
    texts: dict[str, str] = {}
    for file in (f for f in files if f.name.endswith(SHEET_DOCUMENTS_SUFFIX) and f.is_file()):
        try:
            own = [json.loads(line)["text"] for line in file.read_bytes().splitlines()]
        except (ValueError, KeyError, TypeError) as error:
            raise LongdocError(
                f"{file} is damaged. Run `longdoc predict --sheet` again."
            ) from error
        texts |= {content_key(text): text for text in own}
    return texts


def loosely(label: str) -> str:
    """Return what is left of a name after typing and a spreadsheet: no case, and no zeros."""
    plain = names.key(label).lstrip("'")
    return str(float(plain.replace(",", "."))) if re.fullmatch(r"-?\d+([.,]\d+)?", plain) else plain


class _UnclearError(Exception):
    """A decision cannot be applied as it is written."""


@dataclass
class SheetReader:
    labels: Collection[str]
    is_multilabel: bool
    texts: dict[str, str]  # of every document that a sheet may name, by key
    warnings: list[str] = field(default_factory=list)

    def _known(self, name: str) -> list[str]:
        return (
            [name]
            if name in self.labels
            else [n for n in self.labels if loosely(n) == loosely(name)]
        )

    def _label(self, name: str, place: str) -> str:
        if len(known := self._known(name)) == 1:
            return known[0]
        if name.lower().startswith("new:"):
            return name[4:].strip()
        if near := known or difflib.get_close_matches(name, self.labels, 1, 0.75):
            raise _UnclearError(
                f"'{name}' is no label, but is like '{near[0]}'. Correct it, or write "
                f"'new: {name}'."
            )
        self.warnings.append(f"{place}: '{name}' is a new label.")
        return name

    def _labels(self, cell: str, place: str) -> list[str]:
        parts = [cell] if self._known(cell) else re.split(r"[;|\n]", cell)
        if not self._known(cell) and all(self._known(p.strip()) for p in cell.split(",")):
            parts = cell.split(",")
        return sorted({self._label(part.strip(), place) for part in parts if part.strip()})

    def _decided(self, cell: str, row: dict[str, str], place: str) -> list[str] | None:
        word, given = names.key(cell), row.get("given", "")
        if self._known(cell):
            return self._labels(cell, place)
        if word in _DROP:
            return None
        if word == "none":
            return []
        if word in _KEEP and given:
            return self._labels(given, place)
        if word in _ACCEPT or (word in _YES + _KEEP and not given):
            suggestion = row.get("suggestion", "")
            if _EDIT.fullmatch(suggestion):
                return self._decided(suggestion, row, place)
            return self._labels(row.get("predicted", ""), place)
        if word in _YES + _NO:
            raise _UnclearError(f"'{cell}' does not say which labels are right. {_HELP}")
        if edit := _EDIT.fullmatch(cell):
            old, new = set(self._labels(given, place)), set(self._labels(edit[2], place))
            return sorted({"add": old | new, "remove": old - new}.get(edit[1].lower(), new))
        return self._labels(cell, place)

    def _key(self, row: dict[str, str]) -> str:
        """A row that lost its key is found by its text. An ID may have moved."""
        if (key := row.get("key", "").lower()) in self.texts:
            return key
        start = names.key(row.get("text", "").lstrip("'").removesuffix("…"))[:_EXCERPT_TO_MATCH]
        if not key and start:
            found = [
                k for k, t in self.texts.items() if names.key(t[: 4 * EXCERPT]).startswith(start)
            ]
            if len(found) == 1:
                return found[0]
        raise _UnclearError(
            "its document was not found. Keep the column 'key', and the document's text, as they "
            f"were. A review sheet needs its file *{SHEET_DOCUMENTS_SUFFIX} beside it."
        )

    def decisions(
        self, rows: list[tuple[str, dict[str, str]]], at: float
    ) -> Iterator[tuple[str, Decision]]:
        """Yield each clear decision with its key. Warn of the others, which stay in the sheet."""
        for place, row in rows:
            try:
                key, labels = self._key(row), self._decided(row[DECISION], row, place)
                if labels is not None and len(labels) != 1 and not self.is_multilabel:
                    raise _UnclearError(
                        f"it gives {len(labels)} labels, and each document has one."
                    )
            except _UnclearError as error:
                self.warnings.append(f"{place}: not applied: {error}")
                continue
            said = [
                n for part in row.get("predicted", "").split("; ") for n in self._known(part)[:1]
            ]
            share = re.fullmatch(r"[01]([.,]\d+)?", row.get("probability", ""))
            probability = float(share[0].replace(",", ".")) if share else 0.9
            yield key, Decision(labels, at, predicted=said, probability=probability)

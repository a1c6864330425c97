"""Notes for the user on how their labels were read, and the check of dev and test labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from longdoc.errors import LongdocError

_PLACEHOLDERS = {
    *("-1", "-1.0", "-99", "-100", "-999", "?", "-", "na", "n/a", "nan", "none", "null"),
    *("unk", "unknown", "unlabeled", "unlabelled", "hidden"),
}
_ENOUGH_ROWS = 3  # documents, to tell a pattern from chance


@dataclass
class Remarks:
    guessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Skip(NamedTuple):
    reason: str


NO_LABEL = Skip("it has no label")
Outcome = list[str] | Skip  # a row's labels, or why it is not a document


def examples(names: Iterable[str], most: int = 5) -> str:
    ordered = sorted(names)
    return ", ".join(f"'{n[:60]}'" for n in ordered[:most]) + (", ..." * (len(ordered) > most))


def check_held_out(
    source: str, outcomes: list[Outcome], splits: list[str | None], remarks: Remarks
) -> list[Outcome]:
    """Skip dev and test rows whose label is hidden. Keep and note a class that training lacks."""
    labelled: dict[str, dict[int, list[str]]] = {"train": {}, "dev": {}, "test": {}}
    for index, (labels, split) in enumerate(zip(outcomes, splits, strict=True)):
        if not isinstance(labels, Skip):
            labelled[split or "train"][index] = labels
    known = {label for labels in labelled.pop("train").values() for label in labels}
    checked = list(outcomes)
    for split, rows in labelled.items() if known else ():
        used = {label for labels in rows.values() for label in labels}
        hidden = {label for label in used - known if label.casefold() in _PLACEHOLDERS}
        if len(used) == 1 and len(rows) >= _ENOUGH_ROWS:
            hidden = used - known
        dropped = [i for i, labels in rows.items() if not used or (labels and hidden >= {*labels})]
        shown = examples(hidden) or "nothing"
        for index in dropped:
            checked[index] = Skip(f"its {split} label is hidden: it holds {shown}")
            del rows[index]
        if dropped:
            remarks.notes.append(
                f"{len(dropped):,} {split} document(s) were skipped: they have {shown} as their "
                "label, which no training document has, so their true labels look hidden."
            )
        if not rows and split in splits:
            remarks.notes.append(
                f"No {split} document has a label, so a {split} set is taken from the training set."
            )
        used = {label for labels in rows.values() for label in labels}
        if len(rows) >= _ENOUGH_ROWS and used and not used & known:
            raise LongdocError(
                f"{source}: the {split} set has the labels {examples(used)}, and the training set "
                f"has {examples(known)}. Write the labels the same way in both."
            )
        if unseen := used - known:
            count = sum(bool(unseen.intersection(labels)) for labels in rows.values())
            remarks.notes.append(
                f"{count:,} {split} document(s) have a label that no training document has: "
                f"{examples(unseen)}. No model can learn it, so it counts as an error."
            )
        elif len(used) == 1 and len(rows) >= _ENOUGH_ROWS:
            remarks.notes.append(
                f"The only label in the {split} set is {examples(used)}. If that stands for a "
                f"hidden label, leave the {split} set out."
            )
    return checked

"""The documents in figures, and what may be wrong with them."""

import numpy as np

from longdoc.report.comparison.wording import counted, sets
from longdoc.report.results import ESTIMATED_LENGTHS
from longdoc.report.table import Table, number
from longdoc.scoring.gold import Gold
from longdoc.study.catalog import LONG_TOKENS, SPLITS


def data_table(gold: Gold) -> Table:
    header = ["Set", "Documents", "Labels", "Median tokens", f"% over {LONG_TOKENS}"]
    table = Table("The documents", header)
    for split in SPLITS:
        figures = (
            *(gold.counts[split], gold.matrix(split).any(0).sum()),
            *(np.median(gold.lengths(split)), 100 * gold.is_long(split).mean()),
        )
        table.add(split, *(number(float(figure), 0) for figure in figures))
    if gold.named_splits:
        table.notes.append(f"You named {sets([s for s in SPLITS if s in gold.named_splits])}.")
    if gold.project.counts_words():
        table.notes.append(ESTIMATED_LENGTHS)
    return table


def data_warnings(gold: Gold) -> list[str]:
    audit = gold.description["audit"]
    warnings = [
        f"{found['by_text']:,} of the {gold.counts[found['split']]:,} documents in "
        f"{sets([found['split']])} have the same text as one in {sets([found['also_in']])}. "
        "Scores on them may be too high. Remove the copies."
        for found in audit["overlaps"]
        if found["by_text"]
    ]
    warnings += [
        f"{found['by_id']:,} of the IDs in {sets([found['split']])} are also in "
        f"{sets([found['also_in']])}. Check that they are different documents."
        for found in audit["overlaps"]
        if found["by_id"] > found["by_text"]
    ]
    if unseen := audit["labels_unseen_in_train"]:
        warnings.append(
            f"The training set lacks {counted(unseen, 'label')}, which the runs in the table of "
            "methods could not learn."
        )
    if empty := sum(audit["empty"].values()):
        warnings.append(f"There is no text in {counted(empty, 'document')}.")
    return warnings

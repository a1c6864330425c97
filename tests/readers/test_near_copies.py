"""Near-copies stay together, and documents that only share a template do not."""

import json
import random
import re

import numpy as np
import pytest

from longdoc.readers.collection import read_collection
from longdoc.readers.inspection import inspect_collection, risks
from longdoc.readers.near_copies import are_near_copies, number_near_copies, signatures_of
from longdoc.readers.options import FileOptions
from longdoc.readers.splitting import named_splits, split_collection


def prose(seed, words=300):
    return " ".join(f"w{n}" for n in random.Random(seed).choices(range(5000), k=words))


TEXTS = [prose(n) for n in range(120)]
EDITS = {
    "footer": lambda text: f"{text}\n\n{prose('footer', 60)}",
    "header": lambda text: f"{prose(text, 40)}\n{text.upper()}",
    "excerpt": lambda text: text[: len(text) // 2],
    "words changed": lambda text: re.sub(r"w\d+[05][05]\b", "other", text),
    "reordered": lambda text: f"{text[len(text) // 2 :]} {text[: len(text) // 2]}",
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_copy_joins_its_original_and_no_other(edit):
    copies = list(map(edit, TEXTS))
    numbers = number_near_copies(TEXTS + copies)
    assert (numbers[:120] == numbers[120:]).all() and len(set(numbers)) == 120


def test_signatures_find_copies_later():
    later = [EDITS["footer"](text) for text in TEXTS]
    assert are_near_copies(later, signatures_of(TEXTS[:50])).tolist() == [True] * 50 + [False] * 70


@pytest.mark.parametrize(("templates", "own_words"), [(1, 300), (1, 20), (6, 100), (10, 100)])
def test_a_template_joins_nothing(templates, own_words):
    texts = [f"{prose(f't{n % templates}', 400)} {prose(n, own_words)}" for n in range(120)]
    assert len(set(number_near_copies(texts))) == 120


def test_many_versions_are_not_taken_for_a_template():
    texts = [f"{TEXTS[n % 20]} Version {n}." for n in range(300)]
    assert (number_near_copies(texts).reshape(15, 20) == np.arange(20)).all()


def collection_of(folder, **files):
    for name, texts in files.items():
        rows = ({"text": text, "label": "ab"[len(text) % 2]} for text in texts)
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_collection(FileOptions(**{name: str(folder / f"{name}.jsonl") for name in files}))


def test_copies_are_counted_and_share_a_split(tmp_path):
    collection = collection_of(tmp_path, path=[*TEXTS, *map(EDITS["footer"], TEXTS), TEXTS[0]])
    facts = inspect_collection(collection)
    assert (facts["duplicates"], facts["near_duplicates"]) == (1, 120)
    starts = [{d.text[:99] for d in part} for part in split_collection(collection).splits.values()]
    assert sum(map(len, starts)) == 120 and all(starts)


@pytest.mark.parametrize(("new", "named"), [(10, ["test"]), (0, [])])
def test_a_named_test_set_loses_what_it_repeats(tmp_path, new, named):
    repeats = [*TEXTS[:10], *map(EDITS["footer"], TEXTS[10:20])]
    collection = collection_of(tmp_path, path=TEXTS[:100], test=repeats + TEXTS[100 : 100 + new])
    splits = split_collection(collection).splits
    assert named_splits(collection) == named and len(splits["test"]) == (new or 15)
    assert sum(map(len, splits.values())) == 100 + new
    assert risks(collection)[0].startswith(f"20 of the {20 + new} test documents")

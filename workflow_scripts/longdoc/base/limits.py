"""The kinds of task, the splits, and the limits that all parts share."""

from typing import Literal

Task = Literal["binary", "multiclass", "multilabel"]
SPLITS = ("train", "dev", "test")
# A document is long above this many tokens of `length_tokenizer`, [CLS] and [SEP] included.
LONG_TOKENS = 512
# The limits on a user's own documents.
MOST_CHARACTERS, MAX_LABELS = 10_000_000, 10_000
# With more labels than this, a run stores a document's best scores and all that were predicted.
KEEP_ALL_UP_TO, BEST_KEPT = 256, 64

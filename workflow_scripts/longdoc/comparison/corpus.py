"""What a plan needs to know of the user's documents: their size and their language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from longdoc.base.lengths import estimated_tokens
from longdoc.methods.interface import CorpusSize
from longdoc.readers.collection import Collection
from longdoc.readers.splitting import split_collection
from longdoc.study.costs import Size

# Frequent in English, and rare in other languages. They are about a quarter of English prose.
_COMMON_WORDS = re.compile(
    r"the|of|and|to|that|with|for|is|this|by|from|are|be|it|which|or|have|not|you|at|were|shall"
)
_LEAST_SHARE_OF_WORDS, _LEAST_SHARE_OF_DOCUMENTS = 0.08, 0.8
_CHARACTERS_READ = 5000
_SAMPLE_SIZE = 200


def _looks_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text[:_CHARACTERS_READ].lower())
    common = sum(1 for word in words if _COMMON_WORDS.fullmatch(word))
    return common > _LEAST_SHARE_OF_WORDS * len(words)


def is_english(texts: Sequence[str]) -> bool:
    """Return whether most texts look English. A mixed corpus needs a multilingual backbone."""
    return sum(map(_looks_english, texts)) >= _LEAST_SHARE_OF_DOCUMENTS * len(texts)


@dataclass(frozen=True)
class CorpusFacts:
    """The size and language of a corpus."""

    size: Size  # its lengths are those of a sample of the training set
    characters: float  # in a document, on average
    labels: int
    is_english: bool

    @classmethod
    def of(cls, collection: Collection) -> "CorpusFacts":
        splits = split_collection(collection).splits
        train = splits["train"]
        sample = [document.text for document in train[:: -(-len(train) // _SAMPLE_SIZE)]]
        lengths = tuple(map(estimated_tokens, sample))
        return cls(
            Size(len(train), len(splits["dev"]), len(splits["test"]), lengths),
            fmean(len(document.text) for document in train),
            len(collection.label_counts),
            is_english(sample),
        )

    @property
    def documents(self) -> int:
        return self.size.train + self.size.dev + self.size.test

    @property
    def training_set(self) -> CorpusSize:
        return CorpusSize(self.size.train, round(self.size.train * self.characters), self.labels)

"""The user's documents: read once, sized up for the plan, and stored for the runs."""

from dataclasses import dataclass
from statistics import fmean

from longdoc.comparing.language import is_english
from longdoc.corpora.describe import describe
from longdoc.corpora.prepare import prepare
from longdoc.corpora.user.collection import Collection
from longdoc.corpora.user.inspection import estimated_tokens
from longdoc.corpora.user.splitting import split_collection
from longdoc.inputs.cache import measure_lengths
from longdoc.method import CorpusSize
from longdoc.study.advice import CORPUS
from longdoc.study.costs import Size
from longdoc.study.project import Project

_SAMPLE = 200


@dataclass(frozen=True)
class CorpusFacts:
    """What a plan needs to know."""

    size: Size  # its lengths are those of a sample of the training set
    characters: float  # in a document, on average
    labels: int
    is_english: bool

    @classmethod
    def of(cls, collection: Collection) -> "CorpusFacts":
        splits = split_collection(collection).splits
        train = splits["train"]
        sample = [document.text for document in train[:: -(-len(train) // _SAMPLE)]]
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


def store_corpus(project: Project, collection: Collection) -> None:
    """If the documents have changed, this moves the earlier runs to `superseded/`."""
    prepare(project, CORPUS, collection)
    describe(project, CORPUS)
    lengths = project.paths.lengths(CORPUS, project.length_tokenizer)
    if lengths.exists():
        lengths.touch()  # of these same documents, so Snakemake need not measure them again
    elif project.counts_words():
        measure_lengths(project, CORPUS, project.length_tokenizer)

"""The views of a document that `ngram` fits a model to, and which of them a corpus gets."""

from dataclasses import dataclass
from typing import Literal

from longdoc.methods.interface import CorpusSize

# With more labels, a weight for each term and label costs more time than it has been worth.
_MOST_LABELS_FOR_RATIOS = {"binary": 2, "multiclass": 64, "multilabel": 16}
_MOST_LABELS_FOR_ALL_VIEWS, _MOST_LABELS_FOR_FOLDS, _ENOUGH_DEV = 128, 256, 3000
# These two bound the memory that counting takes in a large corpus.
_CHARACTERS_READ_SINGLY, _MOST_CHARACTERS_FOR_TRIPLES = 80_000_000, 150_000_000


@dataclass(frozen=True)
class Reading:
    """Which terms are counted: runs of these lengths, in the whole text or at its ends."""

    unit: Literal["words", "characters"]
    lengths: tuple[int, ...]
    ends: tuple[int, int] | None = None  # characters from the start, and from the end
    fewest_documents: int = 2  # that a term must be in

    def part_of(self, text: str) -> str:
        if self.ends is None or len(text) <= sum(self.ends):
            return text
        return text[: self.ends[0]] + text[len(text) - self.ends[1] :]


@dataclass(frozen=True)
class View:
    name: str
    weighting: Literal["tfidf", "ratio", "chi_square", "passage"]
    reading: Reading


WORDS = View("words", "tfidf", Reading("words", (1,)))


def choose_views(task: str, size: CorpusSize, effort: str) -> list[View]:
    """Return the views to fit for a corpus of this size. The first is always `WORDS`."""
    if effort == "quick":
        return [WORDS]
    views = [WORDS, View("opening", "tfidf", Reading("words", (1, 2), (2000, 0)))]
    if size.labels > _MOST_LABELS_FOR_ALL_VIEWS:
        return views
    read = min(max(_CHARACTERS_READ_SINGLY // size.documents, 1000), 6000)
    characters = Reading("characters", (4,), (3 * read // 4, read // 4), 3)
    phrases = Reading("words", (1, 2), None, 3)
    views += [
        View("title", "tfidf", Reading("words", (1, 2), (300, 0))),
        View("ending", "tfidf", Reading("words", (1, 2), (0, 600))),
        View("characters", "tfidf", characters),
        View("own terms", "chi_square", phrases),
        View("best passage", "passage", phrases),
    ]
    if size.labels <= _MOST_LABELS_FOR_RATIOS[task]:
        views += [View("phrase ratios", "ratio", phrases)]
        views += [View("character ratios", "ratio", characters)]
        if size.characters <= _MOST_CHARACTERS_FOR_TRIPLES:
            views += [View("triple ratios", "ratio", Reading("words", (3,), None, 3))]
    return views


def fold_count(labels: int, dev_documents: int) -> int:
    """Return the number of folds, or 0 to stack on dev alone, which takes a sixth of the time."""
    return 0 if labels > _MOST_LABELS_FOR_FOLDS or dev_documents >= _ENOUGH_DEV else 5


def fitting_seconds(size: CorpusSize, cores: int, effort: str) -> float:
    """Estimate the seconds that fitting takes, on cores of a 2 GHz Xeon."""
    views = choose_views("multiclass" if size.labels <= 24 else "multilabel", size, effort)
    svms = size.labels * (1 + fold_count(size.labels, size.documents // 5))
    # Longer documents repeat their terms more.
    terms = size.documents * (size.characters / size.documents) ** 0.7
    seconds = 6e-8 * size.characters + 1.3e-6 * size.documents * svms
    seconds += svms * min(1e-8 * terms, 5e-10 * size.documents**2 if svms >= 100 else 1e9)
    if len(views) > 2:
        seconds = 4 * seconds + 3e-6 * terms + 4e-7 * size.characters + 2e-8 * terms * svms
        seconds += 1e-7 * terms * svms * any(view.weighting == "ratio" for view in views)
    else:
        seconds *= len(views)
    return 1 + seconds / min(cores, 4) ** 0.7

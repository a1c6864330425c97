"""Splits documents into sentences, and ranks these by TextRank."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from longdoc.base.host import collect_garbage_as_usual
from longdoc.base.text import composed
from longdoc.errors import LongdocError

SPACY_MODEL = "en_core_web_sm"
# spaCy's parser needs about 1 GB per 100,000 characters.
_PIECE_CHARACTERS = 50_000


def _collapsed(text: str) -> str:
    return " ".join(composed(text).split())


class RankedSentences(NamedTuple):
    starts: np.ndarray  # offsets into the text, once composed and with white space collapsed
    ranking: np.ndarray  # the sentences' numbers, best first

    def texts(self, text: str) -> list[str]:
        collapsed = _collapsed(text)
        ends = [*self.starts[1:], len(collapsed)]
        return [collapsed[start:end].strip() for start, end in zip(self.starts, ends, strict=False)]


@cache
def pipeline() -> Any:
    with redirect_stdout(None):  # it prints a path when imported
        import pytextrank  # noqa: F401  (it registers the "textrank" component)
    import spacy

    try:
        nlp = spacy.load(SPACY_MODEL)
    except OSError as error:
        raise LongdocError(
            f"the methods `textrank` and `random` need spaCy's model {SPACY_MODEL}, which is not "
            f"installed. Run: python -m spacy download {SPACY_MODEL}"
        ) from error
    nlp.add_pipe("textrank")
    collect_garbage_as_usual()  # a ranked document refers to itself
    return nlp


def _pieces(text: str) -> Iterator[str]:
    """Yield pieces short enough to parse, cut after a full stop if possible, else after a space."""
    start = 0
    while len(text) - start > _PIECE_CHARACTERS:
        limit = start + _PIECE_CHARACTERS
        stop, space = text.rfind(". ", start, limit), text.rfind(" ", start, limit)
        end = stop + 2 if stop > start else space + 1 if space > start else limit
        yield text[start:end]
        start = end
    yield text[start:]


def rank_sentences(text: str) -> RankedSentences:
    """Rank sentences as pytextrank's summary over all phrases does, in time linear in the text."""
    nlp, text = pipeline(), _collapsed(text)
    if not text:
        return RankedSentences(np.zeros(0, int), np.zeros(0, int))
    parsed = [nlp(piece, disable=["textrank"]) for piece in _pieces(text)]
    doc = parsed[0] if len(parsed) == 1 else parsed[0].from_docs(parsed, False, exclude=["tensor"])
    sentences = list(nlp.get_pipe("textrank")(doc).sents)
    first_tokens = np.array([sentence.start for sentence in sentences])
    covered = np.zeros(len(sentences))
    for phrase in doc._.phrases:
        numbers = np.searchsorted(first_tokens, [c.start for c in phrase.chunks], "right") - 1
        inside = {
            n for n, c in zip(numbers, phrase.chunks, strict=True) if c.end <= sentences[n].end
        }
        covered[list(inside)] += phrase.rank**2
    starts = np.array([sentence.start_char for sentence in sentences])
    return RankedSentences(starts, np.argsort(-covered, kind="stable"))


def rank_all(texts: Sequence[str], processes: int = 1) -> list[RankedSentences]:
    pipeline()  # fails here, once, if the model is missing
    if processes == 1:
        return [rank_sentences(text) for text in texts]
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        ranked = pool.map(rank_sentences, texts, chunksize=16)
        return list(tqdm(ranked, "TextRank", len(texts), leave=False, unit="doc", disable=None))

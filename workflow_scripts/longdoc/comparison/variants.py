"""What a comparison may train: the papers' advice on a GPU, and what pays on a CPU."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from longdoc.base.install import NEURAL, require, why_missing
from longdoc.comparison.corpus import CorpusFacts
from longdoc.comparison.request import Request, absolute
from longdoc.errors import LongdocError
from longdoc.methods.interface import ComparisonFacts
from longdoc.methods.registry import method_class
from longdoc.study.backbones import (
    DISTILROBERTA,
    KNOWN_BACKBONES,
    MINILM,
    MULTILINGUAL_BACKBONE,
    MULTILINGUAL_MINILM,
    stored_config,
)
from longdoc.study.project import default_config

FIRST_METHOD, DRAFT_SETTINGS = "ngram", {"effort": "quick"}
BASELINE, ENSEMBLE = "linear", "ensemble"
PAPERS_METHODS = ("truncate", "longformer", "hierarchical")
LONGEST_ADVISED = 4096
Variants = dict[str, dict[str, Any]]

# With fewer steps, fine-tuning often ends at the most frequent label.
_FEWEST_STEPS, _BATCH_SIZE, _MOST_EPOCHS = 400, 8, 20

# These model types start their position IDs after the padding token's ID.
_LIKE_ROBERTA = ("roberta", "xlm-roberta", "camembert", "longformer", "mpnet")


class _Encoder(NamedTuple):
    name: str
    backbone: str
    length: int
    learning_rate: float


_ENGLISH_ENCODERS = (
    _Encoder("MiniLM", MINILM, 256, 1e-4),
    _Encoder("DistilRoBERTa", DISTILROBERTA, 512, 3e-5),
)
_MULTILINGUAL_ENCODERS = (_Encoder("mMiniLM", MULTILINGUAL_MINILM, 256, 5e-5),)


def default_backbone(on_gpu: bool) -> str:
    """Return the backbone for the methods that the user names."""
    return "roberta" if on_gpu else "tiny"


def encoders_for_a_cpu(
    documents: int, is_english: bool, max_length: int | None
) -> dict[str, dict[str, Any]]:
    """Return variants, cheapest first. They ignore the time allowed, so their runs are reusable."""
    epochs = min(max(math.ceil(_FEWEST_STEPS * _BATCH_SIZE / documents), 2), _MOST_EPOCHS)
    variants = {}
    for encoder in _ENGLISH_ENCODERS if is_english else _MULTILINGUAL_ENCODERS:
        length = max_length or encoder.length
        method = "truncate" if length <= 512 else "hierarchical"
        variants[f"{method}-{encoder.name}"] = {
            "method": method,
            "backbone": encoder.backbone,
            "max_length": length,
            "learning_rate": encoder.learning_rate,
            "batch_size": _BATCH_SIZE,
            "epochs": epochs,
            "patience": None,
            # The last epoch needs no second copy of the weights, and leaves the dev set unused.
            "keep_epoch": "last",
            "attention_dropout": 0,
        }
    return variants


@cache
def _aliases() -> dict[str, str]:
    return default_config()["backbones"]


def backbone_config(name: str) -> Mapping[str, Any]:
    name = _aliases().get(name, name)
    return KNOWN_BACKBONES.get(name) or stored_config(name)


def named_backbone(request: Request) -> str:
    """Return the backbone that the user chose, or else the default for the device."""
    name = request.backbone or default_backbone(request.on_gpu)
    return absolute(_aliases().get(name, name))


def _facts_for_methods(request: Request, corpus: CorpusFacts, is_needed: bool) -> ComparisonFacts:
    given = request.backbone and named_backbone(request)
    if request.is_automatic and not corpus.is_english:
        given = MULTILINGUAL_BACKBONE
    chosen = given or default_backbone(request.on_gpu)
    config = backbone_config(chosen) if is_needed else {}
    return ComparisonFacts(
        corpus.size.train, request.on_gpu, request.tapt, chosen, bool(given), config
    )


def _tokens_at_once(config: Mapping[str, Any]) -> int:
    unused = config.get("pad_token_id", 1) + 1 if config.get("model_type") in _LIKE_ROBERTA else 0
    return config.get("max_position_embeddings", 512) - unused


def with_length(variant: dict[str, Any], length: int) -> dict[str, Any]:
    """Return the variant set to read `length` tokens, or as many as its backbone can."""
    kind: Any = method_class(variant["method"])
    if not kind.neural or "max_length" not in kind.defaults:
        return variant
    if not kind.reads_past_positions:
        backbone = variant.get("backbone", kind.all_defaults()["backbone"])
        length = min(length, _tokens_at_once(backbone_config(backbone)))
    return variant | {"max_length": length}


def _notes_on_length(variants: Variants, length: int) -> list[str]:
    read = {name: variant.get("max_length") for name, variant in variants.items()}
    notes = [
        f"`{name}` reads {tokens:,} tokens, the most that its backbone can."
        for name, tokens in read.items()
        if tokens and tokens < length
    ]
    whole = (n for n, v in variants.items() if not (read[n] or method_class(v["method"]).combines))
    if names := ", ".join(f"`{name}`" for name in whole):
        notes.append(f"--max-length does not apply to {names}.")
    return notes


def choose_variants(request: Request, corpus: CorpusFacts) -> tuple[Variants, list[str]]:
    """Return the variants, in the order in which they are worth trying, and notes for the user."""
    why_no_neural = None if request.profile else why_missing(*NEURAL)
    if why_no_neural and (request.backbone or request.tapt):
        raise LongdocError(f"{'--backbone' if request.backbone else '--tapt'} {why_no_neural}")
    uses_encoders = request.is_automatic and not request.on_gpu and not why_no_neural
    transformers = () if uses_encoders or why_no_neural else PAPERS_METHODS
    methods = request.methods or [FIRST_METHOD, BASELINE, *transformers]
    kinds = {name: method_class(name) for name in methods}
    for name, kind in kinds.items():
        require(f"`{name}`", *(NEURAL * kind.neural), *("spacy",) * kind.reads_sentences)
    facts = _facts_for_methods(request, corpus, any(kind.neural for kind in kinds.values()))
    variants, notes = {}, []
    for name, kind in kinds.items():
        if not request.methods and (reason := kind.why_unsuited(facts)):
            notes.append(f"Leaving out `{name}`: {reason}.")
        else:
            variants[name] = {"method": name} | kind.suggested_settings(facts)
    if uses_encoders:
        documents, length = corpus.size.train, request.max_length
        variants |= encoders_for_a_cpu(documents, corpus.is_english, length)
    if request.max_length:
        variants = {name: with_length(each, request.max_length) for name, each in variants.items()}
        notes += _notes_on_length(variants, request.max_length)
    if why_no_neural and not request.methods:
        notes.append(f"No transformer is tried, since that {why_no_neural}")
    elif not corpus.is_english and request.is_automatic:
        notes.append("The text does not look like English, so transformers are multilingual.")
    elif not corpus.is_english and facts.backbone_config and not request.backbone:
        notes.append(
            "The text does not look like English, and the default backbones are English. "
            f"Consider --backbone {MULTILINGUAL_BACKBONE}."
        )
    return variants, notes

"""The variants that a comparison may train, with their backbones and lengths."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from longdoc.comparing.corpus import CorpusFacts
from longdoc.comparing.request import Request, absolute
from longdoc.inputs import backbones
from longdoc.method import Situation
from longdoc.study import advice
from longdoc.study.loading import default_config
from longdoc.study.registry import method_class

Variants = dict[str, dict[str, Any]]
# These number their positions from after the padding token's ID.
_LIKE_ROBERTA = ("roberta", "xlm-roberta", "camembert", "longformer", "mpnet")


@cache
def _aliases() -> dict[str, str]:
    return default_config()["backbones"]


def backbone_config(name: str) -> Mapping[str, Any]:
    name = _aliases().get(name, name)
    return advice.KNOWN_BACKBONES.get(name) or backbones.backbone_config(name)


def named_backbone(request: Request) -> str:
    """The user's choice, or else the default for the device."""
    name = request.backbone or advice.default_backbone(request.on_gpu)
    return absolute(_aliases().get(name, name))


def _situation(request: Request, corpus: CorpusFacts, is_needed: bool) -> Situation:
    given = request.backbone and named_backbone(request)
    if request.is_automatic and not corpus.is_english:
        given = advice.MULTILINGUAL_BACKBONE
    chosen = given or advice.default_backbone(request.on_gpu)
    config = backbone_config(chosen) if is_needed else {}
    return Situation(corpus.size.train, request.on_gpu, request.tapt, chosen, bool(given), config)


def _tokens_at_once(config: Mapping[str, Any]) -> int:
    unused = config.get("pad_token_id", 1) + 1 if config.get("model_type") in _LIKE_ROBERTA else 0
    return config.get("max_position_embeddings", 512) - unused


def with_length(variant: dict[str, Any], length: int) -> dict[str, Any]:
    """Reading that many tokens, or as many as it can."""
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
    """In the order in which they are worth trying, and any notes for the user."""
    uses_encoders = request.is_automatic and not request.on_gpu
    transformers = () if uses_encoders else advice.PAPERS_METHODS
    methods = request.methods or [advice.FIRST_METHOD, advice.BASELINE, *transformers]
    kinds = {name: method_class(name) for name in methods}
    situation = _situation(request, corpus, any(kind.neural for kind in kinds.values()))
    variants, notes = {}, []
    for name, kind in kinds.items():
        if not request.methods and (reason := kind.why_unsuited(situation)):
            notes.append(f"Leaving out `{name}`: {reason}.")
        else:
            variants[name] = {"method": name} | kind.suggested_settings(situation)
    if uses_encoders:
        documents, length = corpus.size.train, request.max_length
        variants |= advice.encoders_for_a_cpu(documents, corpus.is_english, length)
    if request.max_length:
        variants = {name: with_length(each, request.max_length) for name, each in variants.items()}
        notes += _notes_on_length(variants, request.max_length)
    if not corpus.is_english and request.is_automatic:
        notes.append("The text does not look like English, so transformers are multilingual.")
    elif not corpus.is_english and situation.backbone_config and not request.backbone:
        notes.append(
            "The text does not look like English, and the default backbones are English. "
            f"Consider --backbone {advice.MULTILINGUAL_BACKBONE}."
        )
    return variants, notes

"""What `longdoc compare` tries: the papers' advice on a GPU, and what pays on a CPU."""

import math
from typing import Any, NamedTuple

CORPUS, STUDY = "documents", "comparison"
FIRST_METHOD, DRAFT_SETTINGS = "ngram", {"effort": "quick"}
BASELINE, ENSEMBLE = "linear", "ensemble"
PAPERS_METHODS = ("truncate", "longformer", "hierarchical")
MULTILINGUAL_BACKBONE = "FacebookAI/xlm-roberta-base"
LONGEST_ADVISED = 4096

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_DISTILROBERTA = "distilbert/distilroberta-base"
# With fewer steps, fine-tuning often ends at the most frequent label.
_FEWEST_STEPS, _BATCH_SIZE, _MOST_EPOCHS = 400, 8, 20


def _config(kind: str, layers: int, width: int, vocabulary: int, positions: int) -> dict[str, Any]:
    return {
        "model_type": kind,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "vocab_size": vocabulary,
        "max_position_embeddings": positions,
    }


# From each one's config.json, so that a plan needs no download.
KNOWN_BACKBONES = {
    _MINILM: _config("bert", 6, 384, 30_522, 512),
    _MULTILINGUAL_MINILM: _config("bert", 12, 384, 250_037, 512),
    _DISTILROBERTA: _config("roberta", 6, 768, 50_265, 514),
    MULTILINGUAL_BACKBONE: _config("xlm-roberta", 12, 768, 250_002, 514),
    "FacebookAI/roberta-base": _config("roberta", 12, 768, 50_265, 514),
    "allenai/longformer-base-4096": _config("longformer", 12, 768, 50_265, 4098),
    "google/bigbird-roberta-base": _config("big_bird", 12, 768, 50_358, 4096),
    "google/bert_uncased_L-2_H-128_A-2": _config("bert", 2, 128, 30_522, 512),
}


class _Encoder(NamedTuple):
    name: str
    backbone: str
    length: int
    learning_rate: float


_ENGLISH_ENCODERS = (
    _Encoder("MiniLM", _MINILM, 256, 1e-4),
    _Encoder("DistilRoBERTa", _DISTILROBERTA, 512, 3e-5),
)
_MULTILINGUAL_ENCODERS = (_Encoder("mMiniLM", _MULTILINGUAL_MINILM, 256, 5e-5),)


def default_backbone(on_gpu: bool) -> str:
    """For methods that the user names."""
    return "roberta" if on_gpu else "tiny"


def encoders_for_a_cpu(
    documents: int, is_english: bool, max_length: int | None
) -> dict[str, dict[str, Any]]:
    """Variants, cheapest first. They do not depend on the time allowed, so their runs last."""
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

"""Loads a backbone, and turns a BERT or RoBERTa into a Longformer."""

from pathlib import Path
from typing import Any

import torch
import transformers

from longdoc.errors import LongdocError
from longdoc.models.layers import first_position
from longdoc.study.methods import PACKED_MODEL_TYPES
from longdoc.study.settings import Settings

# What different families call the same rate.
_HIDDEN_DROPOUT = ("hidden_dropout_prob", "dropout")
_ATTENTION_DROPOUT = ("attention_probs_dropout_prob", "attention_dropout")
_SHARED_WITH_LONGFORMER = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "hidden_act"),
    *("intermediate_size", "hidden_dropout_prob", "attention_probs_dropout_prob"),
    *("type_vocab_size", "layer_norm_eps", "pad_token_id"),
)


def load_transformer(folder: Path, settings: Settings, kind: str = "AutoModel") -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder)
        for keys, rate in (
            (_HIDDEN_DROPOUT, settings.dropout),
            (_ATTENTION_DROPOUT, settings.attention_dropout),
        ):
            config.update({key: rate for key in keys if rate is not None and hasattr(config, key)})
        model, report = getattr(transformers, kind).from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # transformers, torch and safetensors each raise their own
        cause = str(error).strip().partition("\n")[0]
        raise LongdocError(
            f"backbone '{settings.backbone}' does not load from {folder}: {cause} "
            "If the copy is damaged, delete that folder to have it fetched again."
        ) from error
    # transformers would fill these in at random. Only a pooler may rightly be new.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise LongdocError(
            f"backbone '{settings.backbone}' lacks {len(missing)} of the weights that are needed, "
            f"such as {missing[0]}. Choose a whole, pretrained checkpoint."
        )
    return model


def as_longformer(model: Any, max_length: int, window: int) -> Any:
    """The model as a Longformer with that window in every layer, and at least that length."""
    source = model.config
    if source.model_type not in PACKED_MODEL_TYPES:
        raise LongdocError(
            f"the method `longformer` needs a Longformer, BERT or RoBERTa backbone, and this one "
            f"is {source.model_type}. Change `backbone`, or use `hierarchical`."
        )
    state = dict(model.state_dict())
    name = "embeddings.position_embeddings.weight"
    learned = state[name][first_position(model.embeddings) :]
    length = max(max_length, len(learned))
    unused = learned.new_zeros(source.pad_token_id + 1, learned.shape[1])
    state[name] = torch.cat([unused, learned[torch.arange(length) % len(learned)]])
    config = transformers.LongformerConfig(
        **{key: getattr(source, key) for key in _SHARED_WITH_LONGFORMER},
        max_position_embeddings=len(state[name]),
        attention_window=[window] * source.num_hidden_layers,
    )
    with torch.device("meta"):
        longformer = transformers.LongformerModel(config)
    weights = {
        key: state[key] if key in state else state[key.replace("_global", "")].clone()
        for key in longformer.state_dict()
    }
    longformer.load_state_dict(weights, assign=True)
    return longformer

"""Runs a backbone's own weights over packed sequences, with one class for each layout."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from longdoc.neural.attention import AttentionWeights, attend, attend_from_first, self_attention
from longdoc.neural.dense import dense, dropout
from longdoc.neural.families import family_of, first_position
from longdoc.neural.packing import Packing


def _rate(module: Any) -> float:
    """Return the rate in force of a dropout module, or of the identity that stands in for one."""
    return getattr(module, "p", 0.0) if module.training else 0.0


def _add_residual(linear: Any, values: Tensor, rate: float, residual: Tensor) -> Tensor:
    return dropout(dense(linear, values), rate).to(residual.dtype).add_(residual)


class PackedLayers(ABC):
    layers: Any

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    @abstractmethod
    def embed(self, tokens: Tensor, packing: Packing) -> Tensor: ...

    @abstractmethod
    def attention(self, layer: Any, hidden: Tensor, packing: Packing, first_only: bool) -> Tensor:
        """Return the context of every token, or of each sequence's first."""

    @abstractmethod
    def after_attention(self, layer: Any, context: Tensor, hidden: Tensor) -> Tensor: ...

    def final_norm(self, hidden: Tensor) -> Tensor:
        return hidden

    def run(
        self, layer: Any, hidden: Tensor, packing: Packing, rows: Tensor | None = None
    ) -> Tensor:
        """Return the layer's output at `rows`, or everywhere."""
        first_only = rows is packing.first_rows
        context = self.attention(layer, hidden, packing, first_only)
        if rows is not None:
            hidden = hidden.index_select(0, rows)
            context = context if first_only else context.index_select(0, rows)
        return self.after_attention(layer, context, hidden)


class BertLayers(PackedLayers):
    """The layers of BERT, RoBERTa, XLM-R, MiniLM and Longformer."""

    def __init__(self, transformer: Any) -> None:
        super().__init__(transformer)
        self.layers = transformer.encoder.layer

    def embed(self, tokens: Tensor, packing: Packing) -> Tensor:
        embeddings = self.transformer.embeddings
        positions = packing.tensor(packing.positions + first_position(self.transformer))
        summed = embeddings.word_embeddings(tokens) + embeddings.token_type_embeddings.weight[0]
        hidden = embeddings.LayerNorm(summed + embeddings.position_embeddings(positions))
        return dropout(hidden, _rate(embeddings.dropout))

    def attention(self, layer: Any, hidden: Tensor, packing: Packing, first_only: bool) -> Tensor:
        own = layer.attention.self
        local = own.query, own.key, own.value
        if family_of(self.transformer).has_global_tokens:
            weights = AttentionWeights(
                local,
                own.num_heads,
                own.dropout if own.training else 0.0,
                own.one_sided_attn_window_size,
                (own.query_global, own.key_global, own.value_global),
            )
        else:
            weights = AttentionWeights(local, own.num_attention_heads, _rate(own.dropout))
        return self_attention(weights, hidden, packing, first_only)

    def after_attention(self, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
        first, second = layer.attention.output, layer.output
        hidden = first.LayerNorm(_add_residual(first.dense, context, _rate(first.dropout), hidden))
        inner = dense(layer.intermediate.dense, hidden, layer.intermediate.intermediate_act_fn)
        return second.LayerNorm(_add_residual(second.dense, inner, _rate(second.dropout), hidden))


class DistilBertLayers(PackedLayers):
    """BERT's layers under other names, with no token types and no dropout after attention."""

    def __init__(self, transformer: Any) -> None:
        super().__init__(transformer)
        self.layers = transformer.transformer.layer

    def embed(self, tokens: Tensor, packing: Packing) -> Tensor:
        embeddings = self.transformer.embeddings
        positions = embeddings.position_embeddings(packing.tensor(packing.positions))
        hidden = embeddings.LayerNorm(embeddings.word_embeddings(tokens) + positions)
        return dropout(hidden, _rate(embeddings.dropout))

    def attention(self, layer: Any, hidden: Tensor, packing: Packing, first_only: bool) -> Tensor:
        own = layer.attention
        projections = own.q_lin, own.k_lin, own.v_lin
        weights = AttentionWeights(projections, own.n_heads, _rate(own.dropout))
        return self_attention(weights, hidden, packing, first_only)

    def after_attention(self, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
        ffn = layer.ffn
        hidden = layer.sa_layer_norm(_add_residual(layer.attention.out_lin, context, 0.0, hidden))
        inner = dense(ffn.lin1, hidden, ffn.activation)
        return layer.output_layer_norm(_add_residual(ffn.lin2, inner, _rate(ffn.dropout), hidden))


class ModernBertLayers(PackedLayers):
    """ModernBERT's layers: rotary positions, local and global in turn, norms first, gated MLP."""

    def __init__(self, transformer: Any) -> None:
        super().__init__(transformer)
        self.layers = transformer.layers

    def embed(self, tokens: Tensor, packing: Packing) -> Tensor:
        embeddings = self.transformer.embeddings
        return dropout(embeddings.norm(embeddings.tok_embeddings(tokens)), _rate(embeddings.drop))

    def attention(self, layer: Any, hidden: Tensor, packing: Packing, first_only: bool) -> Tensor:
        own, kind = layer.attn, layer.attention_type
        projected = dense(own.Wqkv, layer.attn_norm(hidden)).unflatten(1, (3, -1, own.head_dim))
        query, key, value = projected.unbind(1)
        cos, sin = self._rotation(kind, hidden, packing)
        key = _rotate(key, cos, sin)
        radius = self.transformer.config.sliding_window if kind == "sliding_attention" else None
        rate = own.attention_dropout if own.training else 0.0
        if first_only:
            query, cos, sin = (x.index_select(0, packing.first_rows) for x in (query, cos, sin))
        kernel = attend_from_first if first_only else attend
        return kernel(_rotate(query, cos, sin), key, value, packing, radius, rate).flatten(1)

    def _rotation(self, kind: str, hidden: Tensor, packing: Packing) -> Any:
        """Return each token's cosines and sines, as (tokens, 1, d)."""
        name = ("rotation", kind)
        if name not in packing.cache:
            positions = packing.tensor(packing.positions).unsqueeze(0)
            tables = self.transformer.rotary_emb(hidden, positions, kind)
            cos, sin = (table.transpose(0, 1) for table in tables)
            first, second = sin.chunk(2, -1)
            packing.cache[name] = cos, torch.cat([-first, second], -1)
        return packing.cache[name]

    def after_attention(self, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
        mlp = layer.mlp
        hidden = _add_residual(layer.attn.Wo, context, _rate(layer.attn.out_drop), hidden)
        inner, gate = dense(mlp.Wi, layer.mlp_norm(hidden)).chunk(2, -1)
        return _add_residual(mlp.Wo, dropout(mlp.act(inner) * gate, _rate(mlp.drop)), 0.0, hidden)

    def final_norm(self, hidden: Tensor) -> Tensor:
        return self.transformer.final_norm(hidden)


def _rotate(values: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Apply rotary position embeddings. `sin` must have its first half negated."""
    wide = values.float()
    return torch.addcmul(wide * cos, wide.roll(wide.shape[-1] // 2, -1), sin).to(values.dtype)


def packed_layers(transformer: Any) -> PackedLayers | None:
    """Return the backbone's packed layers, or None if only its stock forward pass can run it."""
    layouts: dict[str | None, Any] = {
        "bert": BertLayers,
        "distilbert": DistilBertLayers,
        "modernbert": ModernBertLayers,
    }
    kind = layouts.get(family_of(transformer).layout)
    return kind(transformer) if kind else None

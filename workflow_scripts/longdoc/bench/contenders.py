"""longdoc and its baselines, each ready to train on or predict a case's documents."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from accelerate import Accelerator
from torch import nn

from longdoc.bench.cases import FLOOR, OURS, PAPER, STOCK_ONEDNN, Case
from longdoc.bench.floor import Read, build_floor
from longdoc.bench.stock import StockEncoder, StockMaskedLM, use_onednn
from longdoc.inputs.tokens import ModelInput, Tokenized, Vocabulary
from longdoc.nn.masked_lm import Masked, MaskedLM
from longdoc.training.classification import Classification, Labelled
from longdoc.training.device import default_token_budget
from longdoc.training.loop import Trainer
from longdoc.training.masked_lm import Pretraining
from longdoc.training.prediction import predict

_BASE_SIZE = {
    "bert": {"vocab_size": 30522},
    "roberta": {"vocab_size": 50265, "max_position_embeddings": 514, "type_vocab_size": 1},
    "distilbert": {},
    "modernbert": {},
}


@dataclass(frozen=True)
class Shape:
    layers: int = 12
    width: int = 768
    scale: int = 1  # times each case's documents


@dataclass
class Contender:
    model: nn.Module
    documents: int
    work: dict[str, Callable[[], Any]]  # by mode
    warm_up: Callable[[], Any]


def _config(case: Case, shape: Shape, attention: str) -> Any:
    layers = min(shape.layers, case.most_layers or shape.layers)
    inner: dict[str, Any] = {"intermediate_size": 4 * shape.width}
    if case.family == "distilbert":
        inner = {"hidden_dim": 4 * shape.width}
    elif case.family == "modernbert":
        # Every third layer is global, and so is the last, as in the published models.
        is_global = [n % 3 == 0 or n == layers - 1 for n in range(layers)]
        kinds = ["full_attention" if each else "sliding_attention" for each in is_global]
        inner = {"intermediate_size": 3 * shape.width // 2, "layer_types": kinds}
    return transformers.AutoConfig.for_model(
        case.family,
        num_hidden_layers=layers,
        hidden_size=shape.width,
        num_attention_heads=max(shape.width // 64, 2),
        attn_implementation=attention,
        **_BASE_SIZE[case.family] | inner,
    )


def _as_the_papers_ran_it(model: Any, case: Case, documents: list[Tokenized]) -> None:
    length = case.settings.get("segment_length") or case.settings["max_length"]
    model.encoder = StockEncoder(model.encoder.transformer, length)
    if case.paper_pads_long:
        model.encoder.transformer.gradient_checkpointing_enable()
    # Each document gets as many segments as the longest in its batch.
    read, most = model.read, max(len(model.read(document).sequences) for document in documents)

    def padded(document: Tokenized, rng: Any = None) -> ModelInput:
        whole = read(document, rng)
        filler = [whole.sequences[0][:1]] * (most - len(whole.sequences))
        return replace(whole, sequences=whole.sequences + filler)

    model.read = padded


def _reads(objective: Any, count: int) -> list[Read]:
    reads = []
    for index in range(count):
        given = objective.example(index, np.random.default_rng(0)).content
        if isinstance(given, Masked):
            reads.append(Read(len(given.tokens), masked=len(given.positions)))
        else:
            positions = given[1].global_positions
            global_tokens = 0 if positions is None else len(positions)
            reads += [Read(len(each), global_tokens) for each in given[1].sequences]
    return reads


def build_contender(who: str, case: Case, shape: Shape, accelerator: Accelerator) -> Contender:
    torch.manual_seed(0)
    config, rng = (
        _config(case, shape, "eager" if who == PAPER else "sdpa"),
        np.random.default_rng(0),
    )
    vocabulary = Vocabulary(cls=5, sep=6, mask=7, size=config.vocab_size)
    lengths = case.lengths(shape.scale)
    if who == PAPER and case.paper_pads_long:
        lengths = lengths[: shape.scale]  # padded to 4,096, every document costs the same
    # The last is for warming up.
    documents = [Tokenized.plain(rng.integers(10, config.vocab_size, n)) for n in (*lengths, 30)]
    count = len(lengths)

    objective: Any
    with torch.device("meta" if who == FLOOR else "cpu"):
        if case.masked_lm:
            stock = transformers.AutoModelForMaskedLM.from_config(config)
            model: Any = (
                MaskedLM(stock.base_model, stock) if who in (OURS, FLOOR) else StockMaskedLM(stock)
            )
            objective = Pretraining(model, [document.tokens for document in documents], vocabulary)
        else:
            method: Any = case.settings.new_method("binary", ["no", "yes"])
            model = method.assemble(transformers.AutoModel.from_config(config), vocabulary)
            data = Labelled(documents, np.eye(2, dtype=bool)[np.arange(count + 1) % 2])
            objective = Classification(model, data, data)
    if who == FLOOR:
        encoder_config = model.encoder.transformer.config
        weights, run = build_floor(encoder_config, _reads(objective, count), accelerator)
        train, infer = partial(run, True), partial(run, False)
        return Contender(weights, count, {"training": train, "inference": infer}, infer)
    if who == PAPER and not case.masked_lm:
        _as_the_papers_ran_it(model, case, documents)
    elif who != OURS and not case.masked_lm:
        model.encoder = StockEncoder(model.encoder.transformer, None)
    if who == STOCK_ONEDNN:
        use_onednn(model)

    budget = default_token_budget(accelerator.device, config)
    trainer = Trainer(objective, case.settings, 0, accelerator, budget)
    if who == PAPER:
        trainer.optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)

    def warm_up() -> None:
        encoder = getattr(model, "encoder", None)
        padded_to, encoder_is_stock = (
            getattr(encoder, "pad_to", None),
            isinstance(encoder, StockEncoder),
        )
        if encoder_is_stock:
            model.encoder.pad_to = None
        trainer.step(np.array([count]), 0)
        if encoder_is_stock:
            model.encoder.pad_to = padded_to

    work: dict[str, Callable[[], Any]] = {"training": lambda: trainer.step(np.arange(count), 0)}
    if not case.masked_lm:
        work["inference"] = lambda: predict(trainer, documents[:count], exact=False)
    return Contender(model, count, work, warm_up)

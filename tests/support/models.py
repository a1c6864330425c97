"""Tiny models with random weights, and ways to train them without the workflow."""

import numpy as np
import torch
import transformers

from longdoc.methods.interface import Split
from longdoc.methods.settings import Settings
from longdoc.neural.device import start_accelerator
from longdoc.neural.loop import Trainer
from longdoc.neural.masked_lm import MaskedLM
from longdoc.neural.objectives import Labelled
from longdoc.neural.tokens import PARAGRAPH, Tokenized, Vocabulary
from support.words import WORDS

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", *WORDS]
VOCABULARY = Vocabulary(cls=2, sep=3, mask=4, size=len(TOKENS), stops=[5], commas=[6])
FIRST_WORD = 7
_EXTRA = {
    "roberta": {"max_position_embeddings": 513},
    "longformer": {"max_position_embeddings": 1025, "attention_window": 16},
    "big_bird": {"max_position_embeddings": 1024, "block_size": 4, "num_random_blocks": 1},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3, "local_attention": 16},
}


def tiny_config(kind="bert", dropout=0.0, **changes):
    options = {
        "vocab_size": len(TOKENS),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "pad_token_id": 0,
        "bos_token_id": 2,
        "eos_token_id": 3,
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
        # Large enough that attention is far from uniform, and a wrong mask shows.
        "initializer_range": 0.1,
    }
    return transformers.AutoConfig.for_model(kind, **options | _EXTRA.get(kind, {}) | changes)


def tiny_transformer(kind="bert", dropout=0.0, **changes):
    return transformers.AutoModel.from_config(tiny_config(kind, dropout, **changes))


def save_backbone(folder, kind="bert", **changes):
    torch.manual_seed(0)
    config = tiny_config(kind, 0.1, **changes)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


def documents(lengths, seed=0):
    rng = np.random.default_rng(seed)
    made = []
    for length in lengths:
        tokens = rng.integers(FIRST_WORD, len(TOKENS), length)
        ends = np.unique([*range(9, length, 9), length])
        breaks = np.where(np.arange(length) % 27 == 0, PARAGRAPH, 0)
        made.append(Tokenized(tokens, breaks, length, tokens, ends, rng.permutation(len(ends))))
    return made


def labelled(lengths, task="multiclass", seed=0):
    rng, labels = np.random.default_rng(seed), 2 if task == "binary" else 3
    gold = np.eye(labels, dtype=bool)[rng.integers(labels, size=len(lengths))]
    if task == "multilabel":
        gold = rng.random(gold.shape) < 0.5
    return Labelled(documents(lengths, seed), gold)


def classifier(method, task="multiclass", seed=0, kind="bert", **given):
    settings = Settings.of(method, **{"dropout": 0.0, "learning_rate": 1e-3} | given)
    torch.manual_seed(seed)
    labels = ["a", "b"] if task == "binary" else ["a", "b", "c"]
    transformer = tiny_transformer("big_bird" if method == "bigbird" else kind, settings.dropout)
    made = settings.new_method(task, labels)
    made.assemble_to_train(transformer, VOCABULARY)
    network = made.network
    network.method, network.settings = made, settings
    return network


def fitted_linear(train, dev, task, seed=0):
    """`train` and `dev` are texts and their gold labels."""
    method = Settings.of("linear").new_method(task, list(map(str, range(train[1].shape[1]))))
    method.fit(
        Split("train", lambda: train[0], train[1]), Split("dev", lambda: dev[0], dev[1]), seed
    )
    return method


def masked_lm(kind, dropout=0.0):
    torch.manual_seed(0)
    stock = transformers.AutoModelForMaskedLM.from_config(tiny_config(kind, dropout))
    return MaskedLM(stock.base_model, stock), stock


def tokenize(text):
    return np.array([TOKENS.index(word) for word in text.split() if word in TOKENS], int)


def trainer(model, train, dev=None, seed=0, budget=4096, **options):
    objective = model.method.objective(train, dev or train, tokenize)
    return Trainer(objective, model.settings, seed, start_accelerator("fp32"), budget, **options)


def gradients(model):
    return {
        name: torch.zeros_like(p) if p.grad is None else p.grad.clone()
        for name, p in model.named_parameters()
    }

"""`embed`, PLM-ICD, decoders and LoRA, each against another implementation."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file

import longdoc
from longdoc.jobs import fetch
from longdoc.methods.settings import Settings, backbone_slug
from longdoc.neural import lora
from longdoc.neural.device import start_accelerator
from longdoc.neural.loop import Trainer, predict, state_of
from longdoc.neural.sentence_encoder import SentenceEncoder
from longdoc.neural.tokens import Vocabulary
from support.models import TOKENS, classifier, documents, labelled, save_backbone, tiny_config
from support.workflow import project_of

WORDS = [token for token in TOKENS if token.isalnum()]


@pytest.mark.parametrize(
    ("mode", "prompt"), [("mean", None), ("cls", "document"), ("max", "document")]
)
def test_a_short_text_gets_the_vector_of_sentence_transformers(tmp_path, tiny_bert, mode, prompt):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    modules = [
        Transformer(str(tiny_bert), max_seq_length=32),
        Pooling(32, mode, include_prompt=False),
    ]
    oracle = SentenceTransformer(
        modules=modules + [Normalize()] * bool(prompt),
        prompts={"document": f"{WORDS[0]} "} if prompt else {},
    )
    oracle.save(name := str(tmp_path / "encoder"))
    project, slug = project_of(tmp_path, length_tokenizer=name), backbone_slug(name)
    for job in (fetch.fetch_tokenizer, fetch.fetch_weights, fetch.fetch_pooling):
        job(project, slug)
    encoder = SentenceEncoder(project.paths.backbone(slug), name, None)
    texts = [" ".join(WORDS[3:9]), WORDS[5], " ".join(WORDS[1:3] * 40)]
    found, expected = encoder.vectors(texts), oracle.encode(texts, prompt_name=prompt)
    np.testing.assert_allclose(found[:2], expected[:2], atol=1e-5)
    ends_otherwise = encoder.vectors([f"{texts[2]} {' '.join(WORDS[10:30])}"])
    assert not np.allclose(found[2], ends_otherwise[0], atol=1e-4)


def test_each_document_is_embedded_once_and_the_model_needs_no_backbone(tmp_path):
    backbone, rng = save_backbone(tmp_path / "tiny"), np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS[n % 2 * 9 :][:9], 20)) for n in range(24)]
    options = {"methods": "embed", "seeds": 2, "backbone": str(backbone), "examples": False}
    longdoc.compare({"text": texts, "label": ["a", "b"] * 12}, tmp_path / "out", **options)
    lots = list((tmp_path / "out/cache").rglob("*.safetensors"))
    assert sum(len(load_file(lot)["keys"]) for lot in lots) == 24
    for folder in (backbone, tmp_path / "out/backbones"):
        shutil.rmtree(folder)
    found = longdoc.load(tmp_path / "out").predict(texts)
    assert [each["labels"] for each in found] == [["a"], ["b"]] * 12


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_decoders_scores_are_those_of_transformers_classifier_in_any_batch(kind):
    config = tiny_config(kind, num_labels=3, num_key_value_heads=1)
    stock = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    method = Settings.of("truncate", max_length=40).new_method("multiclass", list("abc"))
    network = method.assemble(stock.base_model, Vocabulary(None, None, None, len(TOKENS))).eval()
    network.head[-1].weight.data, network.head[-1].bias.data = (
        stock.score.weight.data,
        torch.zeros(3),
    )
    read = documents([50, 40, 37, 3])
    expected = torch.cat([stock(torch.from_numpy(d.tokens[None, :40])).logits for d in read])
    inputs = list(map(method.read, read))
    torch.testing.assert_close(network(inputs), expected, atol=1e-5, rtol=1e-4)
    assert [each.truncated for each in inputs] == [True, False, False, False]
    assert network([method.read(documents([0])[0])]).isfinite().all()


def test_plm_icd_follows_the_papers_equations():
    network = classifier("plm_icd", "multilabel", segment_length=12, max_length=25).eval()
    head, inputs = network.head, [network.read(document) for document in documents([31, 8])]
    torch.nn.init.normal_(head.bias)
    assert [list(map(len, each.sequences)) for each in inputs] == [[12, 12, 7], [10]]
    for logits, each in zip(network(inputs), inputs, strict=True):
        pieces = (
            network.encoder.transformer(torch.from_numpy(s[None]))[0][0] for s in each.sequences
        )
        states = torch.cat(list(pieces)).T
        attention = (head.u.weight @ torch.tanh(head.keys[0].weight @ states)).softmax(1)
        expected = (head.beta.weight * (states @ attention.T).T).sum(1) + head.bias
        torch.testing.assert_close(logits, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "kind"), [("longformer", "bert"), ("hierarchical", "gpt2"), ("bigbird", "")]
)
def test_lora_trains_little_in_half_precision_and_merges_into_a_plain_model(method, kind):
    options, data = (
        {"kind": kind, "max_length": 64, "window": 8, "segment_length": 16},
        labelled([60, 20]),
    )
    network = classifier(method, lora_rank=2, schedule="constant", learning_rate=0.05, **options)
    objective = network.method.objective(data, data, None)
    run = Trainer(objective, network.settings, 0, start_accelerator("bf16"), 4096)
    frozen = {p.dtype for p in network.parameters() if not p.requires_grad and p.ndim > 1}
    before = lora.merged_state(network)
    run.step(np.arange(2), 0)
    assert frozen == {torch.bfloat16}
    assert all(".lora_" in name for name in state_of(run)[0] if ".transformer." in name)
    scores, plain = predict(run, data.documents), classifier(method, **options).eval()
    plain.load_state_dict(merged := lora.merged_state(network))
    assert any(
        not merged[name].equal(before[name].float()) for name in merged if ".transformer." in name
    )
    expected = plain.scores(list(map(plain.read, data.documents))).detach()
    np.testing.assert_allclose(scores, expected, atol=1e-4)

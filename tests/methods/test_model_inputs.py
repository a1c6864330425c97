"""What each method reads of a document, worked by hand."""

from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from longdoc.errors import LongdocError
from longdoc.jobs.fetch import fetch_tokenizer
from longdoc.methods.cogltx import cut_costs, initial_relevance, label_queries, split_blocks
from longdoc.neural import tokenizer as sentences
from longdoc.neural.network import LabelWiseAttention
from longdoc.neural.objectives import Labelled
from longdoc.neural.tokenizer import TextEncoder, pipeline, rank_all, rank_sentences
from longdoc.neural.tokens import LINE, PARAGRAPH, Tokenized, evenly_spaced
from support.models import VOCABULARY, classifier, documents, trainer
from support.workflow import project_of

CLS, SEP = VOCABULARY.cls, VOCABULARY.sep


def counting(length, **fields):
    return Tokenized(**{"tokens": np.arange(10, 10 + length), "breaks": np.zeros(length)} | fields)


def read(method, document, rng=None, **settings):
    return [s.tolist() for s in classifier(method, **settings).read(document, rng).sequences]


def test_truncate():
    assert read("truncate", counting(9), max_length=5) == [[CLS, 10, 11, 12, SEP]]
    assert read("truncate", counting(0)) == [[CLS, SEP]]


def test_disjoint_and_overlapping_segments():
    options = {"segment_length": 4, "max_length": 7}
    assert read("hierarchical", counting(20), overlap=0, **options) == [
        [CLS, 10, 11, 12],
        [CLS, 13, 14, 15],
        [CLS, 16],
    ]
    assert read("hierarchical", counting(20), overlap=0.25, **options) == [
        [CLS, 10, 11, 12],
        [CLS, 12, 13, 14],
        [CLS, 14, 15, 16],
    ]


def test_structural_segments():
    breaks = np.array([PARAGRAPH, 0, LINE, 0, 0, PARAGRAPH, PARAGRAPH, 0])
    options = {"split": "structure", "segment_length": 4, "max_length": 8}
    assert read("hierarchical", counting(8, breaks=breaks), **options) == [
        [CLS, 10, 11, 12],
        [CLS, 15],
    ]
    lines_only = np.array([PARAGRAPH, 0, LINE, 0])
    assert read("hierarchical", counting(4, breaks=lines_only), **options) == [
        [CLS, 10, 11],
        [CLS, 12, 13],
    ]


def test_tobert_reads_everything_in_chunks_of_200_that_share_50():
    chunks = read("tobert", counting(400))
    assert [(c[0], c[1], c[-2], c[-1], len(c)) for c in chunks] == [
        (CLS, 10, 207, SEP, 200),
        (CLS, 158, 355, SEP, 200),
        (CLS, 306, 409, SEP, 106),
    ]


def test_even_globals_span_the_documents_own_length():
    assert evenly_spaced(4096, 4).tolist() == [0, 1024, 2048, 3072]
    model = classifier("longformer", globals=4)
    assert model.read(counting(18)).global_positions.tolist() == [0, 5, 10, 15]
    assert model.read(counting(0)).global_positions.tolist() == [0, 1]


def test_tfidf_globals_take_their_idf_from_train():
    model = classifier("longformer", globals=3, global_choice="tfidf")
    train = [Tokenized.plain(np.array(t)) for t in ([10, 11], [10, 11], [10, 12])]
    trainer(model, Labelled(train, np.eye(3, dtype=bool)))
    # 10 is everywhere: 0. 11: 2 * ln(4/3) = 0.58. 12: ln(2) = 0.69. 13 is new: ln(4) = 1.39.
    document = Tokenized.plain(np.array([10, 10, 10, 11, 11, 13, 12]))
    assert model.read(document).global_positions.tolist() == [0, 6, 7]


FIVE_SENTENCES = counting(
    15,
    sentence_tokens=np.arange(10, 25),
    sentence_ends=np.array([3, 6, 9, 12, 15]),
    ranking=np.array([4, 1, 3, 0, 2]),
)


def test_textrank_takes_the_best_sentences_in_document_order():
    first, second = read("textrank", FIVE_SENTENCES, max_length=9)
    assert first == [CLS, 10, 11, 12, 13, 14, 15, 16, SEP]
    assert second == [CLS, 13, 14, 15, 19, 20, 21, 22, SEP]
    first, second = read("textrank", FIVE_SENTENCES, max_length=17)
    assert first == second


def test_random_sentences_change_in_training_only():
    model = classifier("random", max_length=7)
    drawn = {
        tuple(model.read(FIVE_SENTENCES, np.random.default_rng(n)).sequences[1]) for n in range(9)
    }
    assert len(drawn) > 3
    assert len({tuple(model.read(FIVE_SENTENCES).sequences[1]) for _ in range(9)}) == 1


ARTICLE = """The city council approved the new harbour bridge on Monday. It rained.
Engineers say the harbour bridge will carry heavy trains across the river.  Nobody spoke.
The city council will pay for the harbour bridge with a new fuel tax. A dog barked at the mayor."""


def test_the_ranking_equals_pytextranks_summary():
    doc = pipeline()(" ".join(ARTICLE.split()))
    summary = doc._.textrank.summary(limit_phrases=len(doc._.phrases), limit_sentences=99)
    ranked, empty = rank_all([ARTICLE, " "], processes=2)
    texts = ranked.texts(ARTICLE)
    assert [texts[number] for number in ranked.ranking] == [span.text for span in summary]
    assert ranked.ranking.tolist() != sorted(ranked.ranking)
    assert empty.texts(" ") == []


def test_a_long_text_is_parsed_in_pieces(monkeypatch):
    monkeypatch.setattr(sentences, "_PIECE_CHARACTERS", 100)
    monkeypatch.setattr(pipeline(), "max_length", 100)
    ranked = rank_sentences(ARTICLE)
    assert " ".join(ranked.texts(ARTICLE)) == " ".join(ARTICLE.split())
    assert "harbour bridge" in ranked.texts(ARTICLE)[ranked.ranking[0]]


def test_a_missing_spacy_model_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(sentences, "SPACY_MODEL", "xx_absent")
    with pytest.raises(LongdocError, match="python -m spacy download xx_absent"):
        pipeline.__wrapped__()


@pytest.mark.parametrize("name", ["google/bert_uncased_L-2_H-128_A-2", "FacebookAI/roberta-base"])
def test_tokens_equal_transformers_on_the_collapsed_text(tmp_path, name):
    from transformers import AutoTokenizer

    project = project_of(tmp_path, length_tokenizer=name)
    fetch_tokenizer(project, project.length_tokenizer)
    encoder = TextEncoder(project.paths.tokenizer(project.length_tokenizer))
    text = "  One,  two\r\nthree.\n \n\nFour Zürich\n"
    document, special, empty = encoder.encode([text, "[SEP] </s> <pad>", ""])
    stock = AutoTokenizer.from_pretrained(name)
    assert document.tokens.tolist() == stock(" ".join(text.split()))["input_ids"][1:-1]
    assert document.breaks[:6].tolist() == [PARAGRAPH, 0, 0, LINE, 0, PARAGRAPH]
    assert document.words == 7
    assert document.tokens[1] in encoder.vocabulary.commas
    assert document.tokens[4] in encoder.vocabulary.stops
    assert not set(special.tokens) & set(stock.all_special_ids)
    assert len(empty.tokens) == 0


def test_lwan_equals_equations_1_to_3():
    head, states = LabelWiseAttention(width=8, outputs=3, dropout=0), torch.randn(9, 8)
    found = head(states, [4, 5]).sigmoid()
    for document, s in enumerate(states.split([4, 5])):
        for label in range(3):
            a = torch.softmax(s @ head.u.weight[label], 0)
            v = sum(a[i] * s[i] for i in range(len(s)))
            torch.testing.assert_close(
                found[document, label], (head.beta.weight[label] @ v).sigmoid()
            )


@given(st.lists(st.sampled_from([5, 6, 10, 10, 10]), min_size=1, max_size=10), st.integers(1, 5))
def test_blocks_cost_the_least_of_any_cut(tokens, most):
    document, length = Tokenized.plain(np.array(tokens)), len(tokens)
    costs = cut_costs(document, VOCABULARY)
    assert costs.tolist() == [4 + {5: 1, 6: 2, 10: 8}[token] for token in tokens[:-1]] + [4]
    every_cut = ([*c, length] for n in range(length) for c in combinations(range(1, length), n))
    allowed = (ends for ends in every_cut if all(b - a <= most for a, b in pairwise([0, *ends])))
    blocks = split_blocks(document, VOCABULARY, most)
    assert np.concatenate(blocks).tolist() == tokens
    assert max(map(len, blocks)) <= most
    found = costs[np.cumsum([len(block) for block in blocks]) - 1].sum()
    assert found == min(costs[np.array(ends) - 1].sum() for ends in allowed)


def test_relevance_starts_from_a_labels_name_or_else_its_terms():
    train = [Tokenized.plain(np.array(tokens)) for tokens in ([10, 20], [10, 20], [10, 30])]
    gold, asked = np.array([[1, 0], [1, 0], [0, 1]], bool), []

    def tokenize(text):
        asked.extend(text.split())
        return np.array([99])

    queries = label_queries(["1234", "rec.hockey"], tokenize, train, gold, 100)
    assert [query.tolist() for query in queries] == [[20], [99]]
    assert set(asked) == {"rec", "Rec", "hockey", "Hockey"}
    blocks = [np.array(block) for block in ([20, 20, 1], [1, 2, 3], [20, 1, 2], [3, 20, 20])]
    assert initial_relevance(blocks, np.array([20])).tolist() == [1, 0, 0, 1]
    assert not initial_relevance(blocks, np.array([77])).any()


def test_bigbird_stays_sparse_after_a_short_document():
    model = classifier("bigbird", max_length=256).eval()
    long, short = (model.read(document) for document in documents([200, 10]))
    state = np.random.get_state()[1].copy()
    first, _, again = (model([model_input]) for model_input in (long, short, long))
    assert torch.equal(first, again)
    kind = type(model.encoder.transformer.encoder.layer[0].attention.self)
    assert kind.__name__ == "BigBirdBlockSparseAttention"
    model.train()([long])
    assert np.array_equal(np.random.get_state()[1], state)

"""The contenders of peers.py. Each step runs in a process of its own, so that it can be measured.

peer_models.py STEP SPLITS WORK SECONDS
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".csv": lambda file: pd.read_csv(file, dtype=str, keep_default_na=False),
    ".jsonl": lambda file: pd.read_json(file, lines=True, dtype=False),
}
_FASTTEXT_SETTINGS = ("lr", "dim", "epoch", "wordNgrams", "minn", "maxn", "bucket", "minCount")


def split_file(folder: Path, split: str) -> Path:
    for suffix in _READERS:
        if (file := folder / f"{split}{suffix}").exists():
            return file
    sys.exit(f"{folder} has no {split}.parquet, .csv or .jsonl, with columns `text` and `label`.")


@dataclass
class Splits:
    texts: dict[str, list[str]]
    gold: dict[str, np.ndarray]
    labels: list[str]
    is_multilabel: bool

    @classmethod
    def read(cls, folder: Path) -> "Splits":
        texts, named = {}, {}
        for split in ("train", "dev", "test"):
            file = split_file(folder, split)
            frame = _READERS[file.suffix](file)
            texts[split] = frame["text"].tolist()
            cells = frame["label" if "label" in frame else "labels"]
            named[split] = [set(map(str, np.atleast_1d(cell))) for cell in cells]
        sets = [each for split in named.values() for each in split]
        labels = sorted(set().union(*sets))
        gold = {s: np.array([[n in row for n in labels] for row in named[s]]) for s in named}
        texts["known"] = texts["train"] + texts["dev"]
        gold["known"] = np.vstack([gold["train"], gold["dev"]])
        return cls(texts, gold, labels, any(len(each) != 1 for each in sets))

    def decide(self, scores: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        if self.is_multilabel:
            return scores >= threshold
        return np.arange(scores.shape[1]) == scores.argmax(1)[:, None]


def _regression(splits: Splits, rows: Any, gold: np.ndarray) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    if splits.is_multilabel:
        return OneVsRestClassifier(model.set_params(solver="liblinear", dual=True)).fit(rows, gold)
    return model.fit(rows, gold.argmax(1))


def _probabilities(splits: Splits, regression: Any, rows: Any) -> np.ndarray:
    scores = np.zeros((rows.shape[0], len(splits.labels)))
    scores[:, regression.classes_] = regression.predict_proba(rows)
    return scores


def _timed_scores(score: Callable[[list[str]], np.ndarray], texts: list[str]) -> dict[str, Any]:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        scores = score(texts)
        seconds.append(time.perf_counter() - started)
    return {"scores": scores, "seconds": np.median(seconds), "torch": "torch" in sys.modules}


def fit_script(splits: Splits, work: Path, _seconds: float) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer

    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    rows = terms.fit_transform(splits.texts["known"])
    regression = _regression(splits, rows, splits.gold["known"])
    (work / "script.pickle").write_bytes(pickle.dumps((terms, regression, rows)))


def predict_script(splits: Splits, work: Path, _seconds: float) -> None:
    """Cross-validation gives the script review thresholds. It does not count as its time."""
    from sklearn.model_selection import KFold

    terms, regression, rows = pickle.loads((work / "script.pickle").read_bytes())
    found = _timed_scores(
        lambda texts: _probabilities(splits, regression, terms.transform(texts)),
        splits.texts["test"],
    )
    gold = splits.gold["known"]
    held_out = np.zeros(gold.shape)
    for fitted, left in KFold(5, shuffle=True, random_state=0).split(gold):
        fold = _regression(splits, rows[fitted], gold[fitted])
        held_out[left] = _probabilities(splits, fold, rows[left])
    predicted = splits.decide(found["scores"])
    np.savez(work / "script.npz", predicted=predicted, held_out=held_out, **found)


def _fasttext_line(text: str) -> str:
    """Lower case, with punctuation set apart, as fastText's tutorial advises."""
    return " ".join(text.lower().translate({ord(c): f" {c} " for c in ".,!?'\"/():;"}).split())


def _fasttext_scores(model: Any, texts: list[str], labels: int) -> np.ndarray:
    scores = np.zeros((len(texts), labels))
    answers = model.predict(list(map(_fasttext_line, texts)), k=-1)
    for row, names, values in zip(scores, *answers, strict=True):
        row[[int(name.removeprefix("__label__")) for name in names]] = values
    return scores.clip(0, 1)


def _eased_until_it_trains(train: Callable[[int], Any]) -> Any:
    """fastText raises if it diverges, which is up to chance, or has no time for one trial.

    `train` is given 1, 2, 4 and 8 in turn, to divide its learning rate or multiply its time by.
    """
    for ease in (1, 2, 4):
        with suppress(RuntimeError):
            return train(ease)
    return train(8)


def fit_fasttext(splits: Splits, work: Path, seconds: float) -> None:
    """It tunes on dev for all of `seconds`, and then learns from train and dev."""
    import fasttext

    from longdoc.base.host import granted_cores

    files = {split: work / f"{split}.txt" for split in ("train", "dev", "known")}
    for split, file in files.items():
        with file.open("w", encoding="utf-8") as lines:
            for row in np.random.default_rng(0).permutation(len(splits.texts[split])):
                marks = (f"__label__{n}" for n in np.flatnonzero(splits.gold[split][row]))
                print(*marks, _fasttext_line(splits.texts[split][row]), file=lines)
    fixed = {"loss": "ova" if splits.is_multilabel else "softmax", "thread": granted_cores()}
    tuned = _eased_until_it_trains(
        lambda ease: fasttext.train_supervised(
            str(files["train"]),
            autotuneValidationFile=str(files["dev"]),
            autotuneDuration=round(seconds * ease),
            autotunePredictions=max(round(splits.gold["train"].sum(1).mean()), 1),
            dim=100,  # left to itself, the search can ask for 40 GB; fixing `bucket` crashes it
            **fixed,
        )
    )
    scores, gold = (
        _fasttext_scores(tuned, splits.texts["dev"], len(splits.labels)),
        splits.gold["dev"],
    )
    threshold = max(
        np.arange(0.02, 0.9, 0.02),
        key=lambda at: (gold & (scores >= at)).sum() / (gold.sum() + (scores >= at).sum()),
    )
    settings = {name: getattr(tuned.f.getArgs(), name) for name in _FASTTEXT_SETTINGS}
    del tuned
    rate = settings.pop("lr")
    model = _eased_until_it_trains(
        lambda ease: fasttext.train_supervised(
            str(files["known"]), lr=rate / ease, **fixed, **settings
        )
    )
    model.save_model(str(work / "fasttext.bin"))
    (work / "fasttext.json").write_text(json.dumps({"threshold": threshold}))


def predict_fasttext(splits: Splits, work: Path, _seconds: float) -> None:
    import fasttext

    model = fasttext.load_model(str(work / "fasttext.bin"))
    found = _timed_scores(
        lambda texts: _fasttext_scores(model, texts, len(splits.labels)), splits.texts["test"]
    )
    threshold = json.loads((work / "fasttext.json").read_text())["threshold"]
    np.savez(work / "fasttext.npz", predicted=splits.decide(found["scores"], threshold), **found)
    (work / "fasttext.bin").unlink()


def _label_trees(splits: Splits, split: str, work: Path) -> Callable[[list[str]], np.ndarray]:
    """Train Omikuji's Bonsai trees on TF-IDF, as Annif does. Return a function that scores."""
    import omikuji
    from sklearn.feature_extraction.text import TfidfVectorizer

    terms, file = TfidfVectorizer(sublinear_tf=True), work / "omikuji.txt"
    rows, gold = terms.fit_transform(splits.texts[split]), splits.gold[split]
    with file.open("w") as lines:
        print(*rows.shape, gold.shape[1], file=lines)
        for row, labels in zip(rows, gold, strict=True):
            pairs = (
                f"{n}:{value:.5f}" for n, value in sorted(zip(row.indices, row.data, strict=True))
            )
            print(",".join(map(str, np.flatnonzero(labels))), *pairs, file=lines)
    settings = omikuji.Model.default_hyper_param()
    settings.cluster_balanced, settings.cluster_k, settings.max_depth = False, 100, 3
    model = omikuji.Model.train_on_data(str(file), settings)

    def score(texts: list[str]) -> np.ndarray:
        scores = np.zeros((len(texts), gold.shape[1]))
        for own, row in zip(scores, terms.transform(texts), strict=True):
            for label, value in model.predict(
                list(zip(row.indices, row.data, strict=True)), top_k=64
            ):
                own[label] = value
        return scores

    return score


def fit_omikuji(splits: Splits, work: Path, _seconds: float) -> None:
    """Its threshold is tuned on dev. It then learns from train and dev."""
    from longdoc.stats.metrics import best_threshold

    on_dev = _label_trees(splits, "train", work)(splits.texts["dev"])
    threshold = best_threshold(splits.gold["dev"], on_dev, "multilabel", 0.5)
    found = _timed_scores(_label_trees(splits, "known", work), splits.texts["test"])
    np.savez(work / "omikuji.npz", predicted=splits.decide(found["scores"], threshold), **found)


def predict_omikuji(splits: Splits, work: Path, _seconds: float) -> None:
    """`fit_omikuji` has done that."""


def predict_longdoc(splits: Splits, work: Path, _seconds: float) -> None:
    import longdoc

    model, results = longdoc.load(work / "longdoc"), []

    def score(texts: list[str]) -> np.ndarray:
        results[:] = model.predict(texts)
        return np.array([[each["scores"].get(n, 0) for n in splits.labels] for each in results])

    found = _timed_scores(score, splits.texts["test"])
    predicted = [[name in each["labels"] for name in splits.labels] for each in results]
    np.savez(work / "longdoc.npz", predicted=predicted, **found)


if __name__ == "__main__":
    step, folder, work, seconds = sys.argv[1:]
    globals()[step](Splits.read(Path(folder)), Path(work), float(seconds))

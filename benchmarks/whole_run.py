"""One fine-tuning run from start to saved model, beside the transformers `Trainer`.

.venv/bin/python benchmarks/whole_run.py FOLDER > results/measured/whole_run.json

The folder is as for peers.py, with one label a document. Both sides start Python, read and
tokenise the documents, train for one epoch, score dev and test, and save the model.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from child_process import seconds_and_peak_bytes
from peer_models import Splits

from longdoc.base.host import cpu_name, granted_cores

SIZES = {"train": 400, "dev": 100, "test": 100}
SETTINGS: dict[str, Any] = {"max_length": 256, "batch_size": 8, "learning_rate": 1e-4, "epochs": 1}


def with_trainer(work: Path, backbone: str) -> None:
    import transformers

    from longdoc.neural.device import best_precision

    tokenizer, data = transformers.AutoTokenizer.from_pretrained(backbone), {}
    for split in SIZES:
        frame = pd.read_parquet(work / f"{split}.parquet")
        ids = tokenizer(list(frame.text), truncation=True, max_length=SETTINGS["max_length"])
        pairs = zip(ids["input_ids"], frame.label, strict=True)
        data[split] = [{"input_ids": tokens, "labels": label} for tokens, label in pairs]
    labels = 1 + max(row["labels"] for rows in data.values() for row in rows)
    arguments = transformers.TrainingArguments(
        str(work / "out"),
        num_train_epochs=SETTINGS["epochs"],
        per_device_train_batch_size=SETTINGS["batch_size"],
        learning_rate=SETTINGS["learning_rate"],
        warmup_steps=SIZES["train"] // SETTINGS["batch_size"] // 10,
        train_sampling_strategy="group_by_length",
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=shutil.which("nvidia-smi") is None,
        bf16=best_precision() == "bf16",
        fp16=best_precision() == "fp16",
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        backbone, num_labels=labels
    )
    trainer = transformers.Trainer(
        model, arguments, None, data["train"], data["dev"], processing_class=tokenizer
    )
    trainer.train()
    trainer.predict(data["test"])
    trainer.save_model()


def commands(folder: Path, work: Path, backbone: str, is_mixed: bool) -> dict[str, list[str]]:
    splits, files = Splits.read(folder), {s: str(work / f"{s}.parquet") for s in SIZES}
    for split, size in SIZES.items():
        frame = pd.DataFrame({"text": splits.texts[split], "label": splits.gold[split].argmax(1)})
        frame = frame.sample(min(size, len(frame)), random_state=0)
        if is_mixed:
            ends = np.random.default_rng(0).integers(100, 1500, len(frame))
            frame["text"] = [text[:end] for text, end in zip(frame["text"], ends, strict=True)]
        frame.to_parquet(files[split])
    settings = SETTINGS | {"method": "truncate", "backbone": backbone}
    config = {
        "results_dir": str(work / "out"),
        "seeds": [1],
        "keep_weights": True,
        "length_tokenizer": backbone,
        "hardware": {"threads": granted_cores()},
        "corpora": {"sample": {"path": files.pop("train"), **files}},
        "select": ["timed"],
        "studies": {"timed": {"corpora": ["sample"], "settings": settings}},
    }
    (work / "config.yaml").write_text(yaml.safe_dump(config))
    run = ["-m", "longdoc", "run", str(work / "out/summary.csv")]
    return {
        "longdoc": [sys.executable, *run, "--configfile", str(work / "config.yaml")],
        "Trainer": [sys.executable, __file__, str(work), f"--backbone={backbone}", "--as-trainer"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--mixed", action="store_true", help="cut texts at 100 to 1,500 characters")
    parser.add_argument("--as-trainer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_trainer:
        return with_trainer(given.folder, given.backbone)
    with tempfile.TemporaryDirectory() as scratch:
        contenders = commands(given.folder, Path(scratch), given.backbone, given.mixed)
        trials: dict[str, list[tuple[float, int]]] = {who: [] for who in contenders}
        for who in [*contenders] * given.repeats:
            trials[who].append(seconds_and_peak_bytes(contenders[who]))
            shutil.rmtree(Path(scratch, "out"))
    results = {
        who: {"seconds": np.median(seconds), "each_seconds": seconds, "peak_bytes": max(peaks)}
        for who, (seconds, peaks) in ((w, zip(*t, strict=True)) for w, t in trials.items())
    }
    record = {"format": 1, "device": cpu_name(), "cores": granted_cores(), "documents": SIZES}
    record |= {"corpus": given.folder.name, "backbone": given.backbone, "settings": SETTINGS}
    print(json.dumps(record | {"results": results}, indent=1))


if __name__ == "__main__":
    main()

"""Brings a backbone's tokenizer and weights under `results_dir`, so that training is offline."""

import dataclasses
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from longdoc.errors import LongdocError, first_line
from longdoc.files import atomic, file_digest, link_or_copy, write_text
from longdoc.inputs.reading import Vocabulary
from longdoc.study.project import Project
from longdoc.study.settings import is_folder

# In order of preference: the first pattern that finds a file is the only one fetched.
_WEIGHTS = ("model.safetensors", "model-*.safetensors", "pytorch_model*.bin")
_TOKENIZER = ["tokenizer*", "vocab*", "merges.txt", "*.model", "*_tokens*.json"]


def _files(name: str, patterns: list[str]) -> Path:
    """A folder that holds the backbone's config, and those of its files that match."""
    folder = Path(name).expanduser()
    if is_folder(name) or (folder / "config.json").exists():
        if not (folder / "config.json").exists():
            raise LongdocError(
                f"backbone '{name}': {folder.absolute()} has no config.json. "
                "Name a folder written by transformers' save_pretrained."
            )
        return folder
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(snapshot_download(name, allow_patterns=["config.json", *patterns]))
    except Exception as error:  # the Hub client's errors share no base class
        raise LongdocError(
            f"backbone '{name}' is not a folder, and could not be fetched from huggingface.co "
            f"({type(error).__name__}). Check its spelling in the config, and the connection. "
            "A private or gated model needs `hf auth login`."
        ) from error


def backbone_config(name: str) -> dict[str, Any]:
    file = _files(name, []) / "config.json"
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise LongdocError(
            f"backbone '{name}': {file} is missing or damaged. Check the name."
        ) from error


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise LongdocError(
            f"backbone '{name}': its tokenizer does not load: {first_line(error)}"
        ) from error


def fetch_tokenizer(project: Project, backbone: str) -> None:
    name = project.backbones[backbone]
    folder = _files(name, _TOKENIZER)
    from transformers import AutoTokenizer

    with _loading(name):
        loaded = AutoTokenizer.from_pretrained(folder)
    if None in (loaded.cls_token_id, loaded.sep_token_id) or not loaded.is_fast:
        raise LongdocError(
            f"backbone '{name}' has no [CLS] and [SEP] tokens. Choose an encoder, such as BERT."
        )
    if len(loaded) <= len(loaded.all_special_ids):
        raise LongdocError(f"backbone '{name}' has no tokenizer files. Save its tokenizer there.")
    tokenizer = loaded.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # Without the marks by which BPE and SentencePiece say that a space came first.
    bare = {index: token.lstrip("Ġ▁") for token, index in tokenizer.get_vocab().items()}
    vocabulary = Vocabulary(
        *(loaded.cls_token_id, loaded.sep_token_id, loaded.mask_token_id, len(loaded)),
        stops=sorted(index for index, token in bare.items() if token in (".", "?", "!")),
        commas=sorted(index for index, token in bare.items() if token == ","),
    )
    target = project.paths.tokenizer(backbone)
    write_text(target.with_name("vocabulary.json"), json.dumps(dataclasses.asdict(vocabulary)))
    write_text(target, tokenizer.to_str())


def _place(source: Path, target: Path) -> None:
    """Share the Hub cache's copy, which never changes, and copy anything else."""
    if source.is_symlink():
        link_or_copy(source.resolve(), target)
        with suppress(PermissionError):  # in a cache that another user filled
            os.utime(target)
    else:
        shutil.copyfile(source, target)


def fetch_weights(project: Project, backbone: str) -> None:
    name = project.backbones[backbone]
    for pattern in _WEIGHTS:
        folder = _files(name, [pattern, "*.index.json"])
        if weights := sorted(folder.glob(pattern)):
            break
    else:
        raise LongdocError(f"backbone '{name}' has no weights: none of {', '.join(_WEIGHTS)}.")
    indexes = folder.glob("*.index.json") if len(weights) > 1 else []
    with atomic(project.paths.backbone(backbone)) as scratch:
        scratch.mkdir()
        for file in (folder / "config.json", *weights, *indexes):
            _place(file, scratch / file.name)
        digests = "".join(file_digest(file) for file in weights)
        (scratch / "fingerprint").write_text(hashlib.sha256(digests.encode()).hexdigest())

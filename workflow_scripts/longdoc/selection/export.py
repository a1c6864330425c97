"""Copies the recommended run's model, or its refit, to `model/`."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from longdoc.base.files import atomic, link_or_copy
from longdoc.base.formats import ASSESSMENT_FILE, MODEL_FILE
from longdoc.errors import LongdocError
from longdoc.study import exported
from longdoc.study.corpus import Gold
from longdoc.study.grid import Arm
from longdoc.study.paths import Paths
from longdoc.study.runs import can_be_refitted


def export_model(paths: Paths, made_by: Path, assessed: str, model_card: str) -> None:
    """Replace the files of the last export, and carry over those that the user added."""
    source, unchanged = exported.model_of(paths, made_by), exported.unchanged_files(paths.model)
    assert source
    theirs = exported.users_files(paths.model)
    own = (
        unchanged - {*exported.MODEL_CARDS} if source == paths.model else exported.files_in(source)
    )
    # With this checksum, a copy that lacks the assessment fails to load instead of scoring wrongly.
    card = json.loads((source / MODEL_FILE).read_bytes())
    checksum = {ASSESSMENT_FILE: hashlib.sha256(assessed.encode()).hexdigest()}
    card["sha256"] = card.get("sha256", {}) | checksum
    written = {
        MODEL_FILE: json.dumps(card, indent=1, ensure_ascii=False) + "\n",
        ASSESSMENT_FILE: assessed,
    }
    free = [name for name in exported.MODEL_CARDS if name not in {*theirs, *own}]
    written |= dict.fromkeys(free[:1], model_card)
    if exported.is_exported(paths, made_by) and all(
        name in unchanged and (paths.model / name).read_bytes() == text.encode()
        for name, text in written.items()
    ):
        return
    names = sorted({*own, *written})
    if clash := next((name for name in theirs if name in names), None):
        raise LongdocError(
            f"{(paths.model / clash).absolute()} is not as longdoc wrote it, and the recommended "
            "model would replace it. Move it away, or delete it if it is damaged."
        )
    with atomic(paths.model) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            if name in written:
                (scratch / name).write_bytes(written[name].encode())
            else:
                shutil.copy2(source / name, scratch / name)
        exported.write_export_record(scratch, made_by, names)
        for name in theirs:
            file, target = paths.model / name, scratch / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if file.is_symlink():
                target.symlink_to(file.readlink())
            else:
                link_or_copy(file, target)


def training_sentence(gold: Gold, arm: Arm, refit: dict[str, Any] | None) -> str:
    """Describe the exported model's training data, where the run's figures do not show it."""
    if not can_be_refitted(arm.settings.kind):
        return (
            f" The model was trained on the {gold.counts['train']:,} documents of the training set "
            f"alone, since longdoc cannot refit the plug-in method '{arm.settings.method}'."
        )
    if not refit or refit["splits"] == ["train"]:
        return ""
    count = f"{refit['documents']:,}"
    documents = f"all {count} labelled documents"
    if "test" not in refit["splits"]:
        documents = f"the {count} documents of the training and dev sets"
    sentence = f" The exported model was then refitted on {documents}."
    if kept := refit.get("members_not_refitted"):
        sentence += f" Of its members, {len(kept)} stayed as trained on the training set."
    return sentence

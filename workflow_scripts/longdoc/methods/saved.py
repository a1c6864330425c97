"""A saved model: one folder, with the method's own files and a card that names the method.

The card holds no path to import. The built-in methods write only JSON and safetensors.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from longdoc.base.files import atomic, file_digest, is_system_file, read_record, write_record
from longdoc.base.formats import MODEL_FILE, MODEL_FORMAT
from longdoc.errors import LongdocError, first_line
from longdoc.methods.interface import Method
from longdoc.methods.registry import is_plugin, method_class
from longdoc.methods.settings import Settings, backbone_identity

log = logging.getLogger(__name__)


def save_model(
    folder: Path,
    method: Method,
    settings: Settings,
    task: str,
    labels: list[str],
    text_columns: list[str] | None = None,
    ignore: Sequence[str] = (),
) -> None:
    used = settings.in_use()
    if method.has_backbone:
        used["backbone"] = backbone_identity(used["backbone"])
    card: dict[str, Any] = {
        "settings": used,
        "method_version": method.version,
        "task": task,
        "labels": labels,
    }
    card |= {"label_names": method.names_of_labels} if method.names_of_labels else {}
    with atomic(folder) as scratch:
        scratch.mkdir()
        method.save(scratch)
        if (scratch / MODEL_FILE).exists():
            raise LongdocError(
                f"the method '{settings.method}' wrote {MODEL_FILE}, which is longdoc's own file. "
                "Give it another name in `save`."
            )
        # Copying a folder often drops or rewrites files such as .DS_Store.
        files = [
            f for f in sorted(scratch.rglob("*")) if f.is_file() and not is_system_file(f.name)
        ]
        checksums = {file.relative_to(scratch).as_posix(): file_digest(file) for file in files}
        write_record(
            scratch / MODEL_FILE,
            MODEL_FORMAT,
            card
            | {"text_columns": text_columns or [], "ignore": list(ignore), "sha256": checksums},
        )


def _check_files(folder: Path, checksums: dict[str, str]) -> None:
    for name, checksum in checksums.items():
        file = folder / name
        if not file.is_file():
            raise LongdocError(f"{file} is missing. Copy the whole folder again.")
        if file_digest(file) != checksum:
            raise LongdocError(
                f"{file} is damaged: its checksum is not the one in {MODEL_FILE}. Copy the whole "
                "folder again, or train the model anew."
            )


def load_model(folder: Path, is_checked: bool = False) -> tuple[Method, dict[str, Any]]:
    """Return the method, ready to score, and its card. `is_checked` skips the checksums."""
    card = read_record(folder / MODEL_FILE, MODEL_FORMAT)
    try:
        _check_files(folder, {} if is_checked else card.get("sha256", {}))
        name = card["settings"]["method"]
        try:
            version = method_class(name).version
        except LongdocError as error:
            raise LongdocError(f"{folder} needs the method '{name}': {error}") from error
        if is_plugin(name) and card.get("method_version") != version:
            log.warning(
                "warning: %s was saved by version %s of '%s', and version %s is installed.",
                *(folder, card.get("method_version"), name, version),
            )
        method = Settings.of(**card["settings"]).new_method(card["task"], card["labels"])
        method.names_of_labels = card.get("label_names", {})
        method.load(folder)
    except LongdocError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise LongdocError(
            f"{folder}: the model does not load ({first_line(error)}). Copy the whole folder again."
        ) from error
    return method, card

"""Tracks which files in `model/` longdoc exported, and from which run. The rest are the user's."""

import json
from pathlib import Path
from typing import Any

from longdoc.base.files import file_digest, is_system_file, read_record, write_record
from longdoc.base.formats import EXPORT_FILE, EXPORT_FORMAT, MODEL_FILE, WEIGHTS_FILE
from longdoc.errors import LongdocError
from longdoc.methods.registry import is_plugin
from longdoc.study.paths import Paths

# The second name is used if the user has a file of their own under the first.
MODEL_CARDS = ("README.md", "MODEL_CARD.md")
# The files that a built-in method's export may hold if it has no export record.
_EARLIER_FILES = (
    *(MODEL_FILE, WEIGHTS_FILE, "terms.json"),
    *("config.json", "tokenizer.json", "vocabulary.json"),
)


def files_in(folder: Path) -> list[str]:
    """List the files under `folder` by relative name. Any symbolic link counts as a file."""
    files = (file for file in folder.rglob("*") if file.is_symlink() or not file.is_dir())
    return sorted(file.relative_to(folder).as_posix() for file in files)


def write_export_record(folder: Path, made_by: Path, names: list[str]) -> None:
    """Record the digests of the exported files, and of the run or refit that made them."""
    files = {name: file_digest(folder / name) for name in names}
    # The digest of a run's record identifies the run, and changes if it is trained again.
    run = file_digest(made_by) if made_by.exists() else None
    write_record(folder / EXPORT_FILE, EXPORT_FORMAT, {"run": run, "files": files})


def _record(folder: Path) -> dict[str, Any]:
    file = folder / EXPORT_FILE
    return read_record(file, EXPORT_FORMAT) if file.exists() else {"run": None, "files": {}}


def unchanged_files(folder: Path) -> set[str]:
    """Return the exported files that are still as longdoc wrote them."""
    return {
        name
        for name, digest in _record(folder)["files"].items()
        if (folder / name).is_file() and file_digest(folder / name) == digest
    }


def users_files(folder: Path) -> list[str]:
    ours = {EXPORT_FILE, *unchanged_files(folder)}
    return [name for name in files_in(folder) if name not in ours]


def is_whole(paths: Paths) -> bool:
    """Return whether `model/` has all its files, without reading them."""
    return all(
        (paths.model / name).exists() for name in (MODEL_FILE, *_record(paths.model)["files"])
    )


def is_exported(paths: Paths, made_by: Path) -> bool:
    """Return whether `model/` holds the whole model of the run or refit with this record."""
    record = _record(paths.model)
    needed = set(record["files"]) - set(MODEL_CARDS)
    return record["run"] == file_digest(made_by) and unchanged_files(paths.model) >= needed


def _is_intact(folder: Path) -> bool:
    """Return whether a model is complete. Users delete models or large files to free disk."""
    try:
        card = json.loads((folder / MODEL_FILE).read_bytes())
        if "sha256" in card:
            return all(file_digest(folder / name) == sha for name, sha in card["sha256"].items())
        return (folder / WEIGHTS_FILE).exists() or is_plugin(card["settings"]["method"])
    except (OSError, ValueError, KeyError):
        return False


def model_of(paths: Paths, made_by: Path) -> Path | None:
    """Return a run's or refit's model folder: the one beside its record, or else `model/`."""
    if _is_intact(own := made_by.with_name("model")):
        return own
    return paths.model if is_exported(paths, made_by) else None


def _earlier_export(paths: Paths) -> Path | None:
    """Return the run that `model/` was copied from, for an export that has no record."""
    try:
        choice = json.loads(paths.recommendation.read_bytes())
        run = paths.run(choice["corpus"], choice["run"], choice["seed"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return run if (paths.model / MODEL_FILE).exists() else None


def check_model_folder(paths: Paths) -> None:
    """Refuse a `model/` that longdoc did not make."""
    folder = paths.model
    if folder.is_dir() and not folder.is_symlink():
        is_empty = all(is_system_file(entry.name) for entry in folder.iterdir())
        if is_empty or (folder / EXPORT_FILE).exists() or _earlier_export(paths):
            return
    elif not folder.exists() and not folder.is_symlink():
        return
    raise LongdocError(
        f"{folder.absolute()} was not made by longdoc, and the recommended model would replace "
        "it. Move it away, or choose another folder for the results."
    )


def _is_copy(file: Path, original: Path) -> bool:
    """Return whether `file` equals `original`, assuming so if the original was deleted."""
    return file.is_file() and (not original.exists() or file_digest(file) == file_digest(original))


def record_earlier_export(paths: Paths) -> None:
    """Write the record of an export that has none."""
    # Must run before Snakemake deletes `recommendation.json`, the only file that names the run.
    if not (paths.model / EXPORT_FILE).exists() and (run := _earlier_export(paths)):
        saved = dict.fromkeys([*_EARLIER_FILES, *files_in(run / "model")])
        names = [name for name in saved if _is_copy(paths.model / name, run / "model" / name)]
        write_export_record(paths.model, run / "metrics.json", names)

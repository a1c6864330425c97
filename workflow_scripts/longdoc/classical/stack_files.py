"""A `Stack` on disk: its views in JSON, and its arrays in safetensors."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse

from longdoc.classical.stack import Stack
from longdoc.classical.stacker import Stacker
from longdoc.classical.terms import Vocabulary
from longdoc.classical.view_model import ViewModel
from longdoc.classical.views import Reading, View
from longdoc.files import read_record, write_record

FORMAT = 1
_VIEWS, _ARRAYS = "views.json", "model.safetensors"
_MATRICES, _VECTORS = ("weights", "squared_scales"), ("bias", "floor")
_SPARSE_PARTS = ("data", "indices", "indptr")


def save_stack(stack: Stack, folder: Path) -> None:
    arrays = {"weights": stack.stacker.weights, "offsets": stack.stacker.offsets}
    for number, model in enumerate(stack.models):
        arrays[f"{number}.buckets"] = model.vocabulary.buckets
        for name in (*_MATRICES, *_VECTORS):
            key, value = f"{number}.{name}", getattr(model, name)
            if sparse.issparse(value):
                arrays |= {f"{key}.{part}": getattr(value, part) for part in _SPARSE_PARTS}
            elif value is not None:
                arrays[key] = value.astype(np.float16 if name in _MATRICES else np.float32)
    save_file({key: np.ascontiguousarray(each) for key, each in arrays.items()}, folder / _ARRAYS)
    write_record(folder / _VIEWS, FORMAT, {"views": [asdict(m.view) for m in stack.models]})


def _view(stored: dict[str, Any]) -> View:
    reading: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in stored["reading"].items()}
    return View(stored["name"], stored["weighting"], Reading(**reading))


def load_stack(folder: Path, task: str) -> Stack:
    views = map(_view, read_record(folder / _VIEWS, FORMAT)["views"])
    arrays, models = load_file(folder / _ARRAYS), []
    for number, view in enumerate(views):
        vocabulary = Vocabulary(arrays[f"{number}.buckets"])
        fields: dict[str, Any] = {}
        for name in (*_MATRICES, *_VECTORS):
            if (key := f"{number}.{name}") in arrays:
                fields[name] = arrays.pop(key).astype(np.float32)
            elif f"{key}.data" in arrays:
                parts = tuple(arrays[f"{key}.{part}"] for part in _SPARSE_PARTS)
                shape = len(vocabulary), len(arrays[f"{number}.bias"])
                fields[name] = sparse.csr_array(parts, shape)
                fields[name].check_format()
        models.append(ViewModel(view, vocabulary, **fields))
    return Stack(task, models, Stacker(arrays["weights"], arrays["offsets"]))

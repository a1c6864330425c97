"""Compare methods of long-document classification.

The names in `__all__` are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use: the Snakefile imports this package, and must not wait for torch.
_HOMES = {
    "Method": "longdoc.methods.interface",
    "NeuralMethod": "longdoc.methods.neural",
    "ModelInput": "longdoc.neural.tokens",
    "load": "longdoc.model.model",
    "compare": "longdoc.comparison.api",
    "Classifier": "longdoc.comparison.classifier",
    "score": "longdoc.stats.metrics",
    "fast_longformer": "longdoc.neural.fast_longformer",
}
__all__ = [
    "Classifier",
    "Method",
    "ModelInput",
    "NeuralMethod",
    "compare",
    "fast_longformer",
    "load",
    "score",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'longdoc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

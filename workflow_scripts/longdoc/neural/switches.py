"""The settings of torch that every use of longdoc's models needs. They hold for the process."""

import os
from contextlib import suppress
from importlib import import_module

import torch


def set_torch_switches() -> None:
    # oneDNN keeps a kernel for each shape, and each packed batch has a new one.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    # cuDNN plans anew for each shape, and has given NaN gradients.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Some products would go to Triton, which needs a C compiler. Older torch has no such path.
    with suppress(ImportError, AttributeError):
        import_module("torch.backends.python_native").triton.enabled = False

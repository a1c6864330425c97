"""The training loop, and the jobs that use it."""

from longdoc.host import load_cpp_runtime

load_cpp_runtime()

"""The machine and the process, without torch."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

# The collector's thresholds, for as long as `collect_garbage_rarely` has replaced them.
_saved_thresholds: list[tuple[int, int, int]] = []
_KEEP_FREED_MEMORY = {-4: 0, -1: -1}  # M_MMAP_MAX and M_TRIM_THRESHOLD: never map, never trim
TORCH_SWITCHES = {
    # Some matrix products on a GPU would go to Triton, which needs a C compiler on the node.
    "TORCH_DISABLE_NATIVE_JIT": "1",
    # Huge pages spare a CPU most of its page faults.
    "THP_MEM_ALLOC_ENABLE": "1",
}


def _cpuinfo_field(name: str) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def cpu_name() -> str:
    return f"CPU ({_cpuinfo_field('model name') or platform.machine()})"


def cpu_has_bf16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpuinfo_field("flags").split())


def usable_cores() -> int:
    """Return the number of cores that the process's affinity and a container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # without a quota, the file says "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    return cores


def granted_cores() -> int:
    """Return OMP_NUM_THREADS, which Snakemake sets to the rule's threads, or all usable cores."""
    threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(threads) if threads.isdecimal() and int(threads) else usable_cores()


def peak_resident_bytes() -> int:
    if sys.platform != "linux":
        import resource  # here, since Windows has none

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def reset_peak_resident() -> None:
    """Release freed memory and restart the peak memory count. This works only on Linux."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


def keep_freed_memory() -> None:
    """Make malloc keep freed memory, so that each training step need not fault it in again."""
    with suppress(OSError, AttributeError, TypeError):  # only glibc has these
        for option, value in _KEEP_FREED_MEMORY.items():
            ctypes.CDLL(None).mallopt(option, value)


def _load_cpp_runtime() -> None:
    """Load conda's libstdc++ before torch loads the system's, which is too old for pyarrow."""
    library = Path(sys.prefix, "lib", "libstdc++.so.6")
    if library.exists():
        ctypes.CDLL(str(library))


def collect_garbage_rarely() -> None:
    """Run the collector rarely: its passes over new modules take a third of a job's start-up."""
    if not _saved_thresholds:
        _saved_thresholds.append(gc.get_threshold())
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def collect_garbage_as_usual() -> None:
    """Undo `collect_garbage_rarely`, before work in which a few cycles can hold gigabytes.

    Does nothing outside a job, so a library user's own settings stay.
    """
    if _saved_thresholds:
        gc.set_threshold(*_saved_thresholds.pop())


def prepare_for_torch() -> None:
    """Set up the process for torch. Call it as a job or command starts, before importing torch."""
    _load_cpp_runtime()
    for name, value in TORCH_SWITCHES.items():
        os.environ.setdefault(name, value)

"""How fast this machine is: measured in a moment, and corrected as steps finish."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from longdoc.base import isolation
from longdoc.base.host import cpu_has_bf16
from longdoc.errors import LongdocError
from longdoc.study.costs import assumed_price

# The probe's time on a core of a 2 GHz Xeon, which `Method.fit_seconds` is written for.
_REFERENCE_COUNTING_SECONDS = 0.028
_PROBE_WINDOWS = 5
_SHARE_OF_PEAK_IN_TRAINING = 0.8
_GAIN_FROM_BF16 = 2
# A finished step outweighs the probes only if it is longer than this.
_TRUST_IN_PROBES_SECONDS = 5


@dataclass(frozen=True)
class Cost:
    seconds: float = 0  # on the reference machine's cores
    flops: float = 0  # on the device that trains transformers
    kind: str = ""  # costs of one kind tend to miss by the same factor


def _seconds_per_call(work: Callable[[], object], probe_seconds: float) -> float:
    """Return the median wall-clock time of `work`: other programs count, a brief stall does not."""

    def in_one_window() -> float:
        started, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < probe_seconds / _PROBE_WINDOWS:
            work()
            calls += 1
        return seconds / calls

    work()
    return float(np.median([in_one_window() for _ in range(_PROBE_WINDOWS)]))


def _slowness() -> float:
    numbers = np.random.default_rng(0).integers(0, 5000, 200_000)
    text = " ".join(map(str, numbers[:30_000]))
    seconds = _seconds_per_call(
        lambda: (Counter(text.split()), np.sort(numbers, kind="stable")), probe_seconds=0.2
    )
    return seconds / _REFERENCE_COUNTING_SECONDS


def _cpu_flops_per_second() -> float:
    states, weights = np.ones((2048, 384), np.float32), np.ones((384, 1536), np.float32)
    flops = 2 * states.size * weights.shape[1] * (_GAIN_FROM_BF16 if cpu_has_bf16() else 1)
    # The longer probe, since it alone decides whether a transformer is started.
    seconds = _seconds_per_call(lambda: states @ weights, probe_seconds=1)
    return _SHARE_OF_PEAK_IN_TRAINING * flops / seconds


@dataclass
class Speed:
    slowness: float  # 2 if a core takes twice as long as the reference machine's
    flops_per_second: float
    # By kind of cost: the seconds estimated, and those taken.
    finished: dict[str, list[tuple[float, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @classmethod
    def measured(cls, on_gpu: bool) -> "Speed":
        """Probe this machine. A GPU's speed is assumed until `measure_gpu`, which takes seconds."""
        assumed = 1 / assumed_price(1).device_seconds
        return cls(_slowness(), assumed if on_gpu else _cpu_flops_per_second())

    def measure_gpu(self) -> None:
        """Measure the GPU in a child process, which frees its memory when it ends."""
        with suppress(LongdocError):  # a training run will report the fault
            peak = isolation.call(sys.executable, "longdoc.neural.device:training_flops_per_second")
            self.flops_per_second = _SHARE_OF_PEAK_IN_TRAINING * peak

    def uncorrected_seconds(self, cost: Cost) -> float:
        return cost.seconds * self.slowness + cost.flops / self.flops_per_second

    def seconds(self, cost: Cost) -> float:
        finished = self.finished.get(cost.kind, [])
        estimated = _TRUST_IN_PROBES_SECONDS + sum(estimate for estimate, _ in finished)
        taken = _TRUST_IN_PROBES_SECONDS + sum(seconds for _, seconds in finished)
        return self.uncorrected_seconds(cost) * taken / estimated

    def learn(self, cost: Cost, seconds: float) -> None:
        self.finished[cost.kind].append((self.uncorrected_seconds(cost), seconds))

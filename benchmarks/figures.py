"""Collects samples, and prints their medians beside the targets."""

import statistics
from collections import defaultdict


class Figures:
    def __init__(self) -> None:
        self._samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, work: str, program: str, sample: float) -> None:
        self._samples[work][program].append(sample)

    def median(self, work: str, program: str) -> float:
        return statistics.median(self._samples[work][program])

    def print(self) -> None:
        for work, programs in self._samples.items():
            print(work)
            for program, samples in programs.items():
                spread = f"{min(samples):.4g} to {max(samples):.4g}, of {len(samples)}"
                print(f"  {program:8} {self.median(work, program):<8.4g} ({spread})")

    def judge(self, work: str, limit: float, *, beside: str | None = None, program: str = "ours") -> None:
        """With `beside`, the limit is a multiple of that one's median."""
        value = self.median(work, program) / (self.median(work, beside) if beside else 1)
        unit = f" times {beside}" if beside else ""
        print(f"{'met' if value <= limit else 'MISSED':6} {work}: {value:.3g}{unit}, at most {limit:g}")

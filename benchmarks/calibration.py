"""Measure the coverage and the error rates of the statistics, on chains with known truth.

Run from the checkout: python -m benchmarks.calibration [repeats]
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tests.evidence import trials

SIZES = (15, 40, 200)
"""Questions in a simulated corpus."""


def outcomes(seed: int, n_questions: int) -> Iterator[tuple[str, float]]:
    """One corpus of each kind, and the share of its claims that came out as the name says."""
    for design, dependent in (("one trace a question", False), ("four alike traces", True)):
        for name, covered in trials.coverage(seed, n_questions, dependent=dependent).items():
            yield f"Interval covers {name}, {design}", covered
    for design in trials.DESIGNS:
        overall, any_cell = trials.rejections(seed, n_questions, design)
        yield f"No difference, {design}: p <= 0.05", overall
        yield f"No difference, {design}: any cell after Holm", any_cell
    for design in ("unpaired", "paired"):
        overall, _ = trials.rejections(seed, n_questions, design, planted=True)
        yield f"Planted difference, {design}: p <= 0.05", overall
    for truth, echo in (("First-order truth", 0.0), ("Planted second order", 0.3)):
        preferred = trials.prefers_second_order(seed, n_questions, echo)
        yield f"{truth}: second order preferred", preferred
    for truth, slope in (("no signal", 0.0), ("long traces fail", 0.3)):
        if (holds := trials.auroc_covers(seed, n_questions, slope)) is not None:
            yield f"Interval covers the AUROC, {truth}", holds


def main(repeats: int) -> None:
    results: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for n_questions in SIZES:
        for seed in range(repeats):
            for name, value in outcomes(seed, n_questions):
                results[name][n_questions].append(value)
    print("| Trial |", " | ".join(f"{size} questions" for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, by_size in results.items():
        print(f"| {name} |", " | ".join(f"{np.mean(by_size[size]):.1%}" for size in SIZES), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)

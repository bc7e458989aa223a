"""The peers' side of coverage.py, run in their own environment: problems in, intervals out, as JSON."""

import json
import sys

import numpy as np
from judgy import estimate_success_rate
from ppi_py import ppi_mean_ci


def ppi(labels, verdicts, unlabelled):
    low, high = ppi_mean_ci(*(np.array(each, float) for each in (labels, verdicts, unlabelled)), alpha=0.05)
    return max(low.item(), 0), min(high.item(), 1)


def judgy(labels, verdicts, unlabelled):
    try:
        return estimate_success_rate(labels, verdicts, unlabelled, bootstrap_iterations=1000)[1:]
    except (ValueError, RuntimeError):
        # It declines a sample that holds no success, or in which the judge does no better than chance.
        return None, None


if __name__ == "__main__":
    np.random.seed(0)
    problems = json.load(sys.stdin)
    methods = {"ppi-python": ppi, "judgy": judgy}
    json.dump({name: [method(*each) for each in problems] for name, method in methods.items()}, sys.stdout)

"""Runs the faults of a bundled campaign that is built already."""

from leakbench.capture.bench import Bench
from leakbench.capture.workers import Workers
from leakbench.faulting.experiment import Experiment
from leakbench.faulting.result import FaultReport


def inject(bench: Bench) -> FaultReport:
    with Workers(1) as workers:
        return Experiment(bench, workers, None).report()

"""Timing a piece of work beside a peer, with its peak memory. Needs Linux."""

import ctypes
import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import pandas as pd


class Timed(NamedTuple):
    """What a piece of work returns if it keeps its own time, as R does."""

    seconds: float
    answer: float | None = None
    megabytes: float | None = None


@dataclass(frozen=True)
class Case:
    """Work for ``vatools``, and the same work for each peer.

    Work that returns a float, or a ``Timed`` with an answer, has it compared with ours.
    A peer's time counts only if the two are within ``tolerance``.
    """

    name: str
    ours: Callable[[], object]
    peers: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    tolerance: float = 0.01


def measure_in_turn(works: Sequence[Callable[[], object]]) -> list[Timed]:
    """Time several pieces of work. A machine's speed drifts, so quick ones take turns.

    Each keeps the best of its three medians. Any that takes over a second runs only one round.
    """
    best = [measure(work) for work in works]
    for _ in range(2 if len(works) > 1 else 0):
        for i, work in enumerate(works):
            if best[i].seconds < 1:
                best[i] = best[i]._replace(seconds=min(best[i].seconds, measure(work).seconds))
    return best


def measure(work: Callable[[], object]) -> Timed:
    """Time work in a process of its own: the median of its runs in about a second."""
    context = get_context("fork")
    receive, send = context.Pipe(duplex=False)
    process = context.Process(target=lambda: send.send(_repeat(work)))
    process.start()
    send.close()
    result = receive.recv()
    process.join()
    return result


def _repeat(work: Callable[[], object]) -> Timed:
    # Memory that the parent had freed could otherwise be used again without showing.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, began = _peak(), perf_counter()
    first = _once(work)
    first = first._replace(megabytes=_peak() - before if first.megabytes == 0 else first.megabytes)
    if perf_counter() - began > 5:
        return first
    # The first run of quick work pays for imports, so it is left out.
    times, began = [_once(work).seconds], perf_counter()
    while len(times) < 3 or perf_counter() - began < 1:
        times.append(_once(work).seconds)
    return first._replace(seconds=median(times))


def _once(work: Callable[[], object]) -> Timed:
    began = perf_counter()
    result = work()
    if isinstance(result, Timed):
        return result
    return Timed(perf_counter() - began, result if isinstance(result, float) else None, 0)


def _peak() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def in_r(data: pd.DataFrame, setup: str, work: str, runs: int = 1) -> Timed:
    """Time an R expression on a frame ``d``, leaving out start-up. It must give one number."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        script = f"""
            d <- read.csv("{file.name}"); suppressMessages({{ {setup} }})
            times <- sapply(seq_len({runs}), function(run) {{
                began <- Sys.time(); answer <<- {{ {work} }}
                as.numeric(Sys.time() - began, units = "secs") }})
            cat(sprintf("[%.6f, %.6f]", median(times), answer))"""
        output = subprocess.run(["Rscript", "-e", script], check=True, stdout=subprocess.PIPE)
    return Timed(*json.loads(output.stdout))

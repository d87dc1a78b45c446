"""``python -m benchmarks [TOPIC ...] [--only TEXT] [--no-peers]``: print the speed tables."""

import argparse
from importlib import import_module

from benchmarks.harness import Case, Timed, measure_in_turn

TOPICS = ("multilevel", "results", "consistency", "endogeneity", "constrained", "practice")


def duration(seconds: float) -> str:
    """Format a time to three figures."""
    return (
        f"{seconds * 1000:.3g} ms"
        if seconds < 0.9995
        else f"{seconds:,.{2 if seconds < 10 else 0}f} s"
    )


def memory(timed: Timed) -> str:
    """Format the memory that the work added at its peak."""
    return "" if timed.megabytes is None else f"{timed.megabytes:,.0f} MB"


def rows(case: Case, peers: bool) -> list[list[str]]:
    """Measure a case, giving one row for each peer."""
    ours, *others = measure_in_turn([case.ours, *(case.peers.values() if peers else ())])
    found = []
    for name, theirs in zip(case.peers, others):
        gap = 0.0 if ours.answer is None or theirs.answer is None else theirs.answer - ours.answer
        ratio = theirs.seconds / ours.seconds
        verdict = f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"
        if not abs(gap) <= case.tolerance:
            verdict = f"its answer differs by {gap:.3g}"
        found.append([name, duration(theirs.seconds), memory(theirs), verdict])
    first = [case.name, duration(ours.seconds), memory(ours)]
    return [(first if i == 0 else [""] * 3) + row for i, row in enumerate(found or [[""] * 4])]


def main() -> None:
    """Print one Markdown table for each topic."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=TOPICS, help=", ".join(TOPICS))
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    parser.add_argument("--no-peers", action="store_true", help="time vatools alone")
    options = parser.parse_args()
    for topic in options.topics:
        print(
            f"\n### {topic}\n\n| Work | Time | Memory | Peer | Its time | Its memory | Speed-up |"
        )
        print("|---|--:|--:|---|--:|--:|--:|")
        for case in import_module(f"benchmarks.{topic}").cases():
            for row in rows(case, not options.no_peers) if options.only in case.name else ():
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()

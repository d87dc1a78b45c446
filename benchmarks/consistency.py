"""Leckie's closed forms, his Table 2 from data, and the replicate studies."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Case
from benchmarks.pupils import pupils
from vatools import consistency
from vatools.papers import leckie, ledger


def cases() -> Iterator[Case]:
    formulas = [f"y{k} ~ x1 + x2 + x3 + (1 | school)" for k in (1, 2)]
    for count, schools in ((3_400, 100), (600_000, 16_000)):
        data = pupils(count, schools)
        compare = partial(consistency.compare_effects, data=data)
        yield Case(f"compare_effects, two subjects, {count:,} pupils", partial(compare, formulas))
        yield Case(
            f"compare_effects, two cohorts, {count:,} pupils",
            partial(compare, formulas[0], by="cohort"),
        )
    for outcomes, schools in ((2, 1), (8, 16_000)):
        sizes = np.random.default_rng(0).integers(5, 175, schools)
        label = f"{schools:,} school sizes" if schools > 1 else "one school size"
        truth = [consistency.covariance([variance] * outcomes, 0.4) for variance in (0.1, 0.9)]
        work: Callable[[], object] = partial(consistency.expected_table, truth[0], truth[1], sizes)
        yield Case(f"expected_table, {outcomes} outcomes, {label}", work)
        work = partial(consistency.expected_corr, truth[0], truth[1], sizes, model="joint")
        yield Case(f"expected_cov and expected_corr, {outcomes} outcomes, {label}", work)
        factor = partial(consistency.correction_factor, [0.1, 0.1], [0.9, 0.9], sizes)
        yield Case(f"correction_factor, {label}", factor)
    for name, stand_in in (("primary", leckie.primary()), ("secondary", leckie.secondary())):
        yield Case(f"1,000 replicates of the {name} stand-in", partial(leckie.study, stand_in))
    yield Case("The ledger's totals", ledger.totals)
    for paper, authors in ledger.PAPERS.items():
        yield Case(f"Every study behind the ledger, {authors}", partial(ledger.compute, paper))

"""What an HMM adds to a mixture's way of imputing, querying, sampling and describing itself."""

import datetime
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Integers, ranges
from softcount.estimators import answers
from softcount.estimators.sequence_inputs import SequenceInputs
from softcount.estimators.summary import Line, percent, printable
from softcount.models.fit import MixtureFit
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.inference import paths, sample_prior_path, smooth
from softcount.models.inference import Inferred
from softcount.tables.encoding import Rows
from softcount.tables.times import Step, later
from softcount.threads import Threads, spans

FIRST_DAY = datetime.date(2000, 1, 1)  # of sampled sequences whose times are dates


def impute(
    fitted: HMMFit,
    inputs: SequenceInputs,
    random: np.random.Generator | None,
    threads: Threads,
) -> Any:
    """A draw takes its states from one posterior path, so that neighbouring gaps agree."""
    model = fitted.model

    def believe(rows: Rows, some: Integers) -> Iterator[Inferred]:
        sequences, steps = inputs.sequences(rows), inputs.order.steps_of(some)
        if random:
            table, steps = (
                np.eye(model.n_states),
                paths(model, sequences, threads, random)[0, steps],
            )
        else:
            table = smooth(model, sequences, threads)
        for span in spans(len(some), model.block_size(rows)):
            yield Inferred(span, table[steps[span]].T, np.zeros(span.stop - span.start))

    return answers.impute(fitted, inputs.table, believe, random, threads)


def sample(
    fitted: HMMFit,
    lengths: Integers,
    random: np.random.Generator,
    state_column: str | None,
    given: Rows,
) -> Any:
    """With the columns of sequences and times that the model reads, so that it can read these."""
    timeline, front = fitted.timeline, {}
    if timeline.sequence is not None:
        front[timeline.sequence] = pl.Series(np.arange(len(lengths)).repeat(lengths))
    if timeline.time is not None:
        step, counts = timeline.step or Step(1), ranges(0 * lengths, lengths)
        zero = pl.repeat(FIRST_DAY if step.unit else 0, len(counts), eager=True)
        front[timeline.time] = later(zero, step, counts)
    states = sample_prior_path(fitted.model, lengths, random)
    return answers.sample(fitted, states, random, state_column, front, given)


def one_step(fitted: HMMFit) -> MixtureFit:
    shared = {field.name: getattr(fitted, field.name) for field in fields(MixtureFit)}
    shared.update(model=fitted.model.one_step(), target=fitted.state_name)
    return MixtureFit(**shared)


def chain_lines(fitted: HMMFit) -> list[Line]:
    """For the summary, in which each state is a column: its moves read downwards."""
    chain = fitted.model.chain
    stays = [f"{stay:,.1f}" if stay < 1e9 else "for ever" for stay in chain.expected_stay]
    return [
        ["first step", "", *map(percent, chain.initial)],
        ["expected stay", "steps", *stays],
        *(
            ["" if place else "moves to", printable(state), *map(percent, own)]
            for place, (state, own) in enumerate(
                zip(fitted.states, chain.transitions.T, strict=True)
            )
        ),
    ]

"""The blueprint of a hidden Markov model, with the argument `allowed`."""

from dataclasses import dataclass, replace

import numpy as np

from softcount import checks
from softcount.arrays import Flags
from softcount.errors import SoftcountError
from softcount.models.hmm.chain import MarkovChain
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.states.blueprint import HiddenBlueprint, TableInfo
from softcount.models.states.model import StateSource
from softcount.tables.columns import Column, Label
from softcount.tables.encoding import Rows
from softcount.tables.inputs import Inputs
from softcount.tables.sequence_inputs import SequenceInputs
from softcount.tables.sequences import Timeline
from softcount.threads import Threads
from softcount.types import AllowedTransitions


@dataclass(frozen=True, kw_only=True)
class HMMBlueprint(HiddenBlueprint[HMMFit]):
    timeline: Timeline
    allowed: AllowedTransitions | None

    model_name = HMMFit.model_name
    noun = spare_name = HMMFit.noun
    most_states = 1_000
    latent = MarkovChain.declarations

    def blank(
        self, columns: tuple[Column, ...], states: tuple[Label, ...], info: TableInfo
    ) -> HMMFit:
        allowed = allowed_transitions(self.allowed, len(states))
        return HMMFit(
            HiddenMarkovModel.blank(columns, len(states), self.covariance, allowed),
            columns,
            info.named,
            info.library,
            covariance=self.covariance,
            states=states,
            target=info.target,
            timeline=info.timeline or self.timeline,  # rows may have settled the time step
        )

    def layout(
        self, columns: tuple[Column, ...], states: tuple[Label, ...], info: TableInfo
    ) -> HMMFit:
        """A prior puts no weight on the transitions that are not allowed."""
        layout = super().layout(columns, states, info)
        chain = layout.model.chain
        if not chain.user_prior:
            return layout
        concentrations = np.where(chain.is_allowed, chain.user_prior["moves"], np.nan)
        chain = replace(chain, user_prior={**chain.user_prior, "moves": concentrations})
        return replace(layout, model=layout.model.with_latent(chain))

    def source(
        self, layout: HMMFit, inputs: Inputs, rows: Rows, threads: Threads
    ) -> StateSource[HiddenMarkovModel]:
        assert isinstance(inputs, SequenceInputs)
        sequences = inputs.arranged(rows)
        layout.require_allowed_labels(sequences, threads)
        return layout.model.source(sequences, threads)

    def require_same_transitions(self, old: HMMFit) -> None:
        """Refuse to add rows to a fit in which other transitions were allowed."""
        chain = old.model.chain
        allowed = allowed_transitions(self.allowed, chain.n_states)
        if (chain.is_allowed != (True if allowed is None else allowed)).any():
            raise SoftcountError("This model was fitted with other allowed moves. Fit it anew.")


def allowed_transitions(allowed: AllowedTransitions | None, n_states: int) -> Flags | None:
    """Turn the argument `allowed` into (from, to) flags, or None if it allows everything."""
    if allowed is None:
        return None
    if isinstance(allowed, str):
        ahead = np.arange(n_states) - np.arange(n_states)[:, None]
        patterns = {
            "left-to-right": ahead >= 0,
            "line": (ahead == 0) | (ahead == 1),
            "ring": ahead % n_states <= 1,
        }
        return np.asarray(patterns[checks.one_of("A name for allowed", allowed, tuple(patterns))])
    table = np.array(allowed, object)
    if table.shape != (n_states, n_states) or not all(cell in (0, 1) for cell in table.flat):
        raise SoftcountError(
            f"allowed must be a {n_states} × {n_states} table of True and False, with a row for "
            "each state that a move leaves."
        )
    stuck = np.flatnonzero(~table.astype(bool).any(axis=1))
    if len(stuck):
        raise SoftcountError(
            f"allowed[{stuck[0]}] allows no move. To make that state final, allow it to stay."
        )
    return np.ascontiguousarray(table, bool)

"""One state per row: given in naive Bayes, hidden in a mixture, and a mix under partial labels."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from softcount.arrays import Floats, Totals, read_only
from softcount.families.base import Family
from softcount.families.product import Statistics, families_for
from softcount.families.roles import Design, Roles
from softcount.kernels.posterior import normalize
from softcount.models.mixture.logit import LogitWeights
from softcount.models.mixture.source import RowSource
from softcount.models.mixture.weights import MixingWeights
from softcount.models.source import RowName
from softcount.models.states.model import Block, StateModel
from softcount.tables.columns import Column
from softcount.tables.encoding import Rows
from softcount.tables.subsampling import joined
from softcount.threads import Threads


class MixtureModel(StateModel):
    """The product of the mixing weights and the columns' families."""

    @classmethod
    def blank(
        cls, columns: Sequence[Column], n_states: int, covariance: str, plain_weights: bool = False
    ) -> Self:
        """Make a model with its layout but no parameters."""
        weights: Family = MixingWeights((), n_states, plain=plain_weights)
        covariates = Roles.of(columns).covariates
        if covariates:
            weights = LogitWeights((), n_states, covariates=Design(columns, covariates))
        return cls((weights, *families_for(columns, n_states, covariance)))

    @property
    def mixing_weights(self) -> Floats:
        return self.latent.parameters["weight"][:, 0]

    def mixing_weights_by_row(self, rows: Rows) -> Floats:
        """Compute p(state | the row's covariates, if there are any), as (states, rows)."""
        logs = np.zeros((self.n_states, len(rows)))
        self.latent.add_log_probability(self.latent.prepare(self.inputs(rows.values)[0]), logs)
        return np.exp(logs)

    def source(self, data: Rows, threads: Threads, row_name: RowName = str) -> RowSource:
        return RowSource(self, data, threads, row_name)

    def joined_source(self, samples: Sequence[Rows], threads: Threads) -> RowSource:
        return self.source(joined(samples), threads)

    def posterior(self, block: Block) -> tuple[Floats, Floats, Totals]:
        """Compute weight × p(state | row), each row's log probability, and their weighted sum."""
        joint = self.state_log_likelihoods(block)
        scores, totals = np.empty((self.n_models, joint.shape[1])), np.zeros(self.n_models)
        normalize(joint, read_only(np.atleast_2d(block.weights)), scores, totals)
        if self.n_models > 1:
            return joint, scores, totals
        return joint, scores[0], float(totals[0])

    def e_step(self, block: Block) -> tuple[Statistics, Totals]:
        responsibilities, _, log_likelihood = self.posterior(block)
        return self.statistics(block.parts, responsibilities), log_likelihood

    def log_likelihood(self, block: Block) -> float:
        return float(self.posterior(block)[2])

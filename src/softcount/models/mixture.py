"""One state per row: given in naive Bayes, hidden in a mixture, and a mix under partial labels."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from softcount.arrays import Floats, Totals, read_only
from softcount.families.base import Family
from softcount.families.product import Statistics, families_for
from softcount.families.roles import Design, Roles
from softcount.kernels.posterior import normalize
from softcount.models.logit import LogitWeights
from softcount.models.states import Block, StateModel
from softcount.models.weights import MixingWeights
from softcount.tables.columns import Column
from softcount.tables.encoding import Rows


class MixtureModel(StateModel):
    """The product of the shares and the columns' families."""

    @classmethod
    def blank(
        cls, columns: Sequence[Column], n_states: int, covariance: str, plain_shares: bool = False
    ) -> Self:
        """A model with its layout but no parameters."""
        shares: Family = MixingWeights((), n_states, plain=plain_shares)
        if covariates := Roles.of(columns).covariates:
            shares = LogitWeights((), n_states, covariates=Design(columns, covariates))
        return cls((shares, *families_for(columns, n_states, covariance)))

    @property
    def shares(self) -> Floats:
        return self.families[0].parameters["weight"][:, 0]

    def prior_shares(self, rows: Rows) -> Floats:
        """(states, rows): given only the rows' covariates, if there are any."""
        shares, logs = self.families[0], np.zeros((self.n_states, len(rows)))
        shares.add_log_probability(shares.prepare(self.inputs(rows.values)[0]), logs)
        return np.exp(logs)

    def posterior(self, block: Block) -> tuple[Floats, Floats, Totals]:
        """weight × p(state | row), each row's log probability, and their weighted sum."""
        joint = self.log_evidence(block)
        scores, totals = np.empty((self.n_models, joint.shape[1])), np.zeros(self.n_models)
        normalize(joint, read_only(np.atleast_2d(block.weights)), scores, totals)
        return (
            (joint, scores, totals) if self.n_models > 1 else (joint, scores[0], float(totals[0]))
        )

    def e_step(self, block: Block) -> tuple[Statistics, Totals]:
        """The E-step: soft counts and the log-likelihood."""
        weights, _, log_likelihood = self.posterior(block)
        return self.statistics(block.parts, weights), log_likelihood

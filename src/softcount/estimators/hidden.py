"""What `Mixture` and `HMM` share: a chosen number of hidden states, and joint real columns."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted, listing
from softcount.estimators.conditioning import roles_from
from softcount.estimators.described import Described
from softcount.estimators.training import State
from softcount.families.entries import Slot, arrange, keyed
from softcount.families.product import COVARIANCES
from softcount.families.roles import Roles, is_plain
from softcount.formats.specification import SpecifiedStates
from softcount.learning import settings
from softcount.tables.columns import Index, Label


class Hidden(Described[State]):
    """The argument that counts the states is named after `_noun`."""

    _is_classifier = False
    _most_states: ClassVar[int]
    _spare_name: ClassVar[str] = "group"  # for states that no label names

    def _covariance_note(self) -> str:
        fitted = self._fitted
        has_reals = any(column.kind == "real" and is_plain(column) for column in fitted.columns)
        has_reals |= fitted.covariance == "tied" and bool(Roles.of(fitted.columns).regress)
        return f", {fitted.covariance} covariance" * has_reals

    def _roles(self, known: Collection[str]) -> Roles:
        return roles_from(self.regress, getattr(self, "covariates", None), known)

    def _covariance(self) -> str:
        return settings.one_of("covariance", self.covariance, COVARIANCES)

    def _states(self, labels: Sequence[Label], before: Sequence[Label]) -> tuple[Label, ...]:
        name, noun = f"n_{self._noun}s", self._noun
        size = settings.whole(name, getattr(self, name), 1, self._most_states)
        if before and len(before) != size:
            raise SoftcountError(
                f"{name} is {size}, but the model to go on from has {len(before)}."
            )
        usual = Index(tuple(before or range(size)))
        if all(usual.find(label) >= 0 and not isinstance(label, bool) for label in labels):
            return tuple(usual.labels)
        if len(labels) > size or (-1 in labels and all(x in range(-1, size) for x in labels)):
            raise SoftcountError(
                f"The labels {listing(labels)} do not fit {counted(size, noun)}. Leave "
                f"unknown labels empty (None or NaN), or raise {name}."
            )
        are_numbers = all(type(label) is int for label in labels)
        spare = (
            n if are_numbers else f"{self._spare_name} {n}"
            for n in itertools.count(0 if are_numbers else len(labels))
        )
        return tuple(
            itertools.islice(itertools.chain(labels, (x for x in spare if x not in labels)), size)
        )

    @classmethod
    def _settings_for(cls, specified: SpecifiedStates, chosen: Mapping[str, Any]) -> dict[str, Any]:
        roles = specified.roles._asdict().items()
        implied = {name: own for name, own in roles if own and name in cls._get_param_names()}
        return {
            "covariance": specified.covariance,
            **implied,
            **chosen,
            f"n_{cls._noun}s": len(specified.states),
        }

    def _facts(self) -> dict[str, Any]:
        if not self._fitted.record:
            return super()._facts()
        troubles = {"starts": self.starts_, "collapsed": self.collapsed_, "empty": self.empty_}
        return super()._facts() | troubles

    @property
    def states_(self) -> NDArray[Any]:
        """What `predict` calls the states: 0, 1, 2… or the labels given to `fit`."""
        return self._labels

    def _real(self, part: str, square: bool) -> Floats:
        fitted = self._fitted
        names = tuple(
            column.name for column in fitted.columns if column.kind == "real" and is_plain(column)
        )
        slots: list[Slot] = [(name, names if square else None) for name in names]
        return np.nan_to_num(
            arrange(keyed(fitted.model.entries()), part, slots, len(fitted.states))
        )

    @property
    def means_(self) -> Floats:
        """(states, real columns), without responses, predictors and covariates."""
        return self._real("mean", square=False)

    @property
    def covariances_(self) -> Floats:
        """Of the real columns, in scikit-learn's shape for the covariance type."""
        covariance, (states, size) = self._fitted.covariance, self.means_.shape
        if covariance in ("full", "tied"):
            matrices = self._real("covariance", square=True).reshape(states, size, size)
            return matrices[0] if covariance == "tied" else matrices
        variances = self._real("variance", square=False)
        return variances if covariance == "diag" else variances.max(axis=1, initial=0)

    @property
    def collapsed_(self) -> list[Label]:
        """The states whose rows do not vary in some direction."""
        return [self._fitted.states[place] for place in self._record.collapsed]

    @property
    def empty_(self) -> list[Label]:
        """The states that hold no rows."""
        return [self._fitted.states[place] for place in self._record.emptied]

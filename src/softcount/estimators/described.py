"""What models with one state per row share once they are fitted, or written down."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.estimators.averaged import Averaged
from softcount.estimators.by_parts import summed
from softcount.estimators.conditioning import require_given
from softcount.estimators.inputs import Inputs, account
from softcount.estimators.stating import stated
from softcount.estimators.summary import Summary, summarize
from softcount.estimators.training import State, Training
from softcount.families.entries import keyed
from softcount.families.roles import Roles
from softcount.formats import tidy
from softcount.formats.specification import SpecifiedStates, specified_states
from softcount.learning.fit import Outcome
from softcount.learning.settings import FitSettings
from softcount.tables.columns import Column, Label
from softcount.tables.decoding import label_array
from softcount.tables.encoding import Rows, announce_unseen, encode
from softcount.tables.schema import match
from softcount.threads import Threads


class Described(Averaged[State], Training[State]):
    _kind: ClassVar[str]  # in the model file

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _labels(self) -> NDArray[Any]:
        return label_array(self._fitted.states)

    @abstractmethod
    def _bare_layout(
        self,
        columns: tuple[Column, ...],
        states: tuple[Label, ...],
        target: str | None,
        named: bool,
        library: str | None,
    ) -> State:
        """`_layout`, without the typed priors."""

    def _layout(self, columns: tuple[Column, ...], *others: Any) -> State:
        return stated(
            lambda own: self._bare_layout(own, *others), columns, self.prior, self.estimate
        )

    def _announce(self, outcome: Outcome[Any], plan: FitSettings) -> None:
        """Variational Bayes is meant to empty the states that it does not need."""
        if plan.rule.keeps_posterior:
            outcome = outcome._replace(record=replace(outcome.record, emptied=()))
        super()._announce(outcome, plan)

    # Rows in

    def _inputs(self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Inputs:
        fitted = self._fitted
        inputs = self._read(X, y if self._is_classifier else None, sample_weight, **options)
        return replace(
            inputs, table=match(inputs.table, fitted.columns, fitted.named, type(self).__name__)
        )

    def _rows(self, inputs: Inputs, threads: Threads) -> Rows:
        values, unseen = encode(inputs.table, self._fitted.model.groups, threads)
        labels, strangers = inputs.label_codes(self._fitted.states)
        rows = Rows(values, inputs.weights, labels)
        require_given(self._fitted.model, rows, inputs.table)
        announce_unseen(unseen | ({self._fitted.state_name: strangers} if strangers else {}))
        return rows

    @abstractmethod
    def _scores(self, inputs: Inputs, rows: Rows, threads: Threads) -> Floats:
        """Each row's log probability."""

    @summed("No row shows anything to score.")
    def _totals(
        self, X: Any, y: Any, sample_weight: Any, **options: Any
    ) -> tuple[float, float, float]:
        model, inputs = self._fitted.model, self._inputs(X, y, sample_weight, **options)
        with self._threads() as threads:
            rows, _ = account(model.groups, self._rows(inputs, threads), threads)
            scores = self._scores(inputs, rows, threads)
        return (
            float((inputs.weights * scores).sum()),
            float(rows.weights.sum()),
            float(inputs.weights.sum()),
        )

    # Parameters in and out

    def _table_of(self, model: Any) -> Any:
        return tidy.parameter_table(replace(self._fitted, model=model))

    def summary(self) -> Summary:
        """What was read, how the fit went, and each state's share and profile, as text."""
        return summarize(self._fitted, self._title())

    def _facts(self) -> dict[str, Any]:
        fitted = self._fitted
        return super()._facts() | {"states": fitted.states, "shares": fitted.shares.tolist()}

    @abstractmethod
    def _title(self) -> str: ...

    @classmethod
    def _settings_for(cls, specified: SpecifiedStates, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return dict(chosen)

    @classmethod
    def from_parameters(
        cls,
        table: Any = None,
        *,
        states: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
        **given: Any,
    ) -> Self:
        """A model from the table that `parameters()` gives, or from keywords.

        The keywords are `weights` (in an HMM, `initial` and `transitions`), `means`, `variances` or
        `covariances`, `probabilities`, `rates` and `words`; see docs/library.md, and for
        regressions and covariates docs/conditioning.md. `states` labels
        the states, and `names` the columns of an array of means. Any other keyword is an argument
        of the class.
        """
        vocabulary = cls._vocabulary().naming(given.get("columns"))
        written = cls._take_written(given, vocabulary.keywords)
        specified = specified_states(
            table,
            written,
            vocabulary,
            states=states,
            names=names,
            covariance=given.get("covariance"),
            threshold=cls(**given)._threshold(),
        )
        estimator = cls(**cls._settings_for(specified, given))
        entries, labels, columns, named = specified[:4]
        if not estimator._roles([c.name for c in columns]).agree_with(Roles.of(columns)):
            raise SoftcountError(f"The coefficients do not suit this {cls.__name__}'s arguments.")
        layout = estimator._bare_layout(
            columns, labels, "class" if cls._is_classifier else None, named, None
        )
        estimator._state = replace(layout, model=layout.model.with_entries(keyed(entries)))
        return estimator

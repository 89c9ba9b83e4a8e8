"""What every family provides, and the parts that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from softcount.arrays import Flags, Floats, Integers, Values, ratio
from softcount.errors import SoftcountError
from softcount.families.distribution import Distribution, moments_of
from softcount.families.entries import Entries, Entry, Slot, arrange, bounds_of, split
from softcount.families.parameters import Parameter
from softcount.families.roles import Design
from softcount.families.statistics import Sums
from softcount.tables.columns import Column, Label
from softcount.tables.encoding import blank, gaps_in
from softcount.tables.kinds import Support
from softcount.threads import Threads, spans


class PriorRule(NamedTuple):
    pseudo_rows: float  # per state: 0 for maximum likelihood
    smoothing: float | None  # Laplace's k, which replaces the pseudo-rows in tables of counts
    averages: bool = False  # keep the posterior, of which the pseudo-rows are the prior


class CellEvidence(NamedTuple):
    column: str | None
    value: Label | None
    log_probability: Floats  # per state


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """The distribution of a group of columns in each of `n_states` states. Immutable.

    `values` is (rows, columns), with NaN for an empty number. `weights` and `out` are
    (states, rows). Parameters and statistics are named arrays of shape (states, slots), where by
    default each column is one slot. The defaults here suit numeric columns that are independent
    given the state.
    """

    columns: tuple[Column, ...]
    n_states: int
    parameters: Mapping[str, Floats] = field(default_factory=dict)
    held: Mapping[str, Flags] = field(default_factory=dict)  # what `m_step` leaves alone
    prior: Sums | None = None  # pseudo-statistics
    stated: Mapping[str, Floats] = field(default_factory=dict)  # typed priors, NaN where none is
    # Under estimate="bayes", as `families.posterior` describes:
    conjugate: Any = None  # the class of the posterior
    counted: Sums | None = None  # the statistics behind it
    jensen_gap: Any = 0.0  # by how much E log p lies below log p at the parameters
    n_models: int = 1  # in a stack, the states are those of this many models in turn

    support: ClassVar[Support] = Support.REAL
    declarations: ClassVar[tuple[Parameter, ...]] = ()
    parameter_parts: ClassVar[tuple[str, ...]] = ()  # the declarations' names
    signed_statistics: ClassVar[tuple[str, ...] | None] = None  # may be negative; None for all
    statistic_parts: ClassVar[tuple[str, ...]] = ()
    statistics_type: ClassVar[type[Sums]] = Sums
    layout_properties: ClassVar[tuple[str, ...]] = ()  # cached, and free of the parameters
    # Whether models can share its arrays: it treats states apart, or joins them by `model_totals`.
    stackable: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """A family gives either its `declarations`, or just their names in `parameter_parts`."""
        super().__init_subclass__(**options)
        if "declarations" in vars(cls):
            cls.parameter_parts = tuple(parameter.name for parameter in cls.declarations)
        elif "parameter_parts" in vars(cls):
            cls.declarations = tuple(map(Parameter, cls.parameter_parts))

    @property
    def design(self) -> Design | None:
        """The columns that it is conditioned on, whose terms then come first in `values`."""
        return None

    @property
    def n_predictors(self) -> int:
        """How many of its first columns it only reads, and leaves to other families to model."""
        return 0

    # Learning

    def prepare(self, values: Values) -> Any:
        """A block: rows, with whatever is worth working out once for all passes."""
        return values

    @abstractmethod
    def add_log_probability(self, block: Any, out: Floats) -> None:
        """Add log p(the cells that the row shows | state) to out[state, row]."""

    @abstractmethod
    def statistics(self, block: Any, weights: Floats) -> Sums:
        """The rows' statistics. Before there are parameters, any that give a fair first guess."""

    @abstractmethod
    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        """The parameters that maximise `expected_log_probability`; NaN where any would do."""

    @abstractmethod
    def expected_log_probability(self, statistics: Sums) -> Floats | float:
        """Σ weight × log p of the rows behind the statistics, up to a term free of parameters.

        By state if the family is `stackable`; otherwise their sum will do.
        """

    def model_totals(self, values: Floats) -> Floats:
        """Each row of a (states, slots) array summed over the states of its own model."""
        by_model = values.reshape(self.n_models, -1, values.shape[1])
        return np.asarray(by_model.sum(axis=1).repeat(by_model.shape[1], axis=0))

    def restacked(self, parameters: dict[str, Floats], n_models: int) -> Self:
        """With these parameters of `n_models` models, each under the same prior."""
        size = self.n_states // self.n_models
        prior = self.prior and self.prior.taken(np.arange(size * n_models) % size)
        return self._with(parameters, n_states=size * n_models, n_models=n_models, prior=prior)

    def pool(self, statistics: Sums) -> Sums:
        """The statistics of all the rows, shared equally among the states."""
        return statistics.pooled(self.n_states)

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        """Set the weak prior, scaled to the pooled statistics. By default there is none."""
        return self

    def with_scale(
        self, pooled: Sums, known: Sums | None, values: Values, threads: Threads
    ) -> Self:
        """Note the spread within a state: from statistics of `known` states, else from the rows."""
        return self

    def m_step(self, statistics: Sums) -> Self:
        """The M-step."""
        if self.conjugate:
            return cast(Self, self.conjugate(self, statistics).variational())
        return self._with(self.point_estimates(statistics))

    def _with(self, parameters: dict[str, Floats], **changes: Any) -> Self:
        """As `replace`, but it keeps the cached layout: on small tables that is much of a step."""
        new, own = object.__new__(type(self)), vars(self)
        kept = *self.__dataclass_fields__, *self.layout_properties
        changes["parameters"] = parameters
        vars(new).update({name: own[name] for name in kept if name in own}, **changes)
        return new

    def point_estimates(self, statistics: Sums) -> dict[str, Floats]:
        parameters = self.estimate(statistics + self.prior if self.prior else statistics)
        for part, old in self.parameters.items():
            keep = np.isnan(parameters[part])
            if part in self.held or keep.any():
                keep = keep | self.held.get(part, False)
                parameters[part] = np.where(keep, old, parameters[part])
        return parameters

    def posterior(self) -> Any:
        return self.conjugate(self, self.counted)

    def tables(self) -> dict[str, tuple[str, Integers]]:
        """For parts made of runs that sum to 1: the statistic that counts them, and their sizes."""
        return {}

    def damped_steps(self, statistics: Sums) -> Iterator[Self]:
        """If `m_step` can overshoot: ever shorter steps, of which the last cannot."""
        return iter(())

    def log_prior(self) -> Floats | float:
        return self.expected_log_probability(self.prior) if self.prior else 0.0

    def degenerate_log_likelihood(self, statistics: Sums) -> Floats:
        """Per state, the log-likelihood that it owes to having collapsed; 0 if it has not."""
        return np.zeros(self.n_states)

    def coordinates(self, values: Values, weights: Floats) -> Values:
        """The rows as points for choosing starts, in units of their spread. Gaps are central."""
        shown = weights[:, None] * ~np.isnan(values)
        centred = np.nan_to_num(values - ratio(np.nansum(shown * values, 0), shown.sum(0)))
        return ratio(centred, np.sqrt(ratio((shown * centred**2).sum(0), shown.sum(0), 0.0)), 0.0)

    def free(self, part: str) -> Flags:
        return ~self.held[part] if part in self.held else np.ones(self.parameters[part].shape, bool)

    def n_parameters(self) -> int:
        return sum(int(self.free(part).sum()) for part in self.parameter_parts)

    # Using

    def distribution(self, place: int, states: Integers) -> Any:
        """A frozen SciPy distribution of one column, with one set of parameters per state given."""
        raise NotImplementedError(f"{type(self).__name__} needs a `distribution` method for this.")

    def moments(self, place: int) -> tuple[Floats, Floats]:
        """The mean and the variance of one numeric column by state, at the parameters."""
        return moments_of(self.distribution(place, np.arange(self.n_states)))

    def fill(self, values: Values, posterior: Floats) -> Values:
        """The rows with the best value in each gap."""
        states = np.arange(self.n_states)
        means = [self.distribution(place, states).mean() for place in range(len(self.columns))]
        return np.where(np.isnan(values), posterior.T @ np.transpose(means), values)

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        """The rows with each gap drawn from the row's state."""
        result = values.copy()
        for place, gaps in enumerate(np.isnan(values).T):
            if gaps.any():
                distribution = self.distribution(place, states[gaps])
                result[gaps, place] = distribution.rvs(gaps.sum(), random_state=random)
        return result

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        """The distribution of an empty cell in a single row."""
        components = self.distribution(place, np.arange(self.n_states))
        return Distribution._mixture(self.columns[place].name, posterior, components)

    def explain(self, values: Values) -> list[CellEvidence]:
        """What each cell that a single row shows adds to its log probability."""
        shown, result = np.flatnonzero(~gaps_in(values)[0]), []
        for span in spans(len(shown), 256):
            places = shown[span]
            alone = blank(self.columns, len(places))
            alone[np.arange(len(places)), places] = values[0, places]
            alone.flags.writeable = False
            out = np.zeros((self.n_states, len(places)))
            self.add_log_probability(self.prepare(alone), out)
            for place, logs in zip(places, out.T, strict=True):
                column, cell = self.columns[place], values[0, place]
                value = column.levels[cell - 1] if column.levels else float(cell)
                result.append(CellEvidence(column.name, value, logs))
        return result

    # Labelled values in and out

    def slots(self, part: str) -> list[Slot]:
        return [(column.name, None) for column in self.columns]

    def width(self, part: str) -> int:
        return bounds_of(self.slots(part))[-1]

    def unknown(self, part: str) -> Floats:
        """NaN in the shape of a part, taking no memory."""
        return np.broadcast_to(np.nan, (self.n_states, self.width(part)))

    def entries(self, parts: Mapping[str, Floats]) -> list[Entry]:
        """Parameters or statistics under their labels."""
        return [e for part, values in parts.items() for e in split(part, self.slots(part), values)]

    def given(self, entries: Entries, part: str) -> Floats:
        """One part as the entries give it, NaN where they do not."""
        return arrange(entries, part, self.slots(part), self.n_states)

    def reordered(self, order: Integers) -> Self:
        return replace(self, parameters={part: own[order] for part, own in self.parameters.items()})

    def statistics_from(self, entries: Entries) -> Sums:
        parts = {part: np.nan_to_num(self.given(entries, part)) for part in self.statistic_parts}
        return self.statistics_type(parts)

    def with_entries(self, entries: Entries, hold: bool = False) -> Self:
        """Take the parameters that the entries give, keep the others, and check the result."""
        parameters, held = {}, dict(self.held)
        for part in self.parameter_parts:
            given = self.given(entries, part)
            parameters[part] = np.where(np.isnan(given), self.parameters.get(part, np.nan), given)
            self.require(np.isfinite(parameters[part]), part, "needs a finite value in every state")
            if hold and not np.isnan(given).all():
                held[part] = ~np.isnan(given)
        return replace(self, parameters=parameters, held=held).checked()

    def checked(self) -> Self:
        """Refuse parameters from outside that are not a distribution."""
        for parameter in self.declarations:
            inside = parameter.domain.contains(self.parameters[parameter.name])
            self.require(inside, parameter.name, parameter.domain.value)
        return self

    def require(self, sound: Flags, part: str, rule: str) -> None:
        """Raise, naming the first column where the (states, slots) array `sound` is false."""
        if not sound.all():
            slots = self.slots(part)
            place = np.searchsorted(bounds_of(slots), sound.all(axis=0).argmin(), "right") - 1
            owner = "" if slots[place][0] is None else f" of {slots[place][0]!r}"
            raise SoftcountError(f"The {part}{owner} {rule}.")


def weighted_logs(weights: Floats, logs: Floats) -> Floats:
    """Σ weight × log over the last axis, where no weight on an impossible value costs nothing."""
    return np.asarray((weights * np.where(weights > 0, logs, 0.0)).sum(axis=-1))

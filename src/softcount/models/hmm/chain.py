"""The initial and transition probabilities, as a family over no columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from softcount.arrays import Flags, Floats, Integers, Values, log, ratio
from softcount.errors import SoftcountError
from softcount.families.base import Family, PriorRule, weighted_logs
from softcount.families.categorical.dirichlet import DirichletPosterior
from softcount.families.entries import Entries
from softcount.families.parameters import Axis, Domain, Parameter, Role
from softcount.families.statistics import Sums
from softcount.kernels.viterbi import sample_forward
from softcount.models.mixture.weights import probabilities_of_states, summing_to_one

MOST_SQUARINGS = 1200  # 2¹²⁰⁰ steps outlast any probability that a float can hold

INITIAL = Parameter("initial", Domain.SIMPLEX, "initial", role=Role.INITIAL, counted_by="first")
TRANSITION = Parameter("transition", Domain.SIMPLEX, axis=Axis.STATE, counted_by="moves")


class ChainCounts(Sums):
    """How often each state comes `first`, its `rows`, and the transition counts in `moves`."""

    @classmethod
    def of(cls, first: Floats, counts: Floats) -> Self:
        size = counts.shape[1]
        rows = first + counts.reshape(-1, size, size).sum(axis=1).ravel()
        return cls({"rows": rows[:, None], "first": first[:, None], "moves": counts})

    def pooled(self, n_states: int) -> Self:
        first = np.full(n_states, self["first"].sum() / n_states)
        return self.of(first, np.full((n_states, n_states), self["moves"].sum() / n_states**2))

    def reordered(self, order: Integers) -> Self:
        parts = super().reordered(order).parts
        return type(self)({**parts, "moves": parts["moves"].take(order, axis=1)})


@dataclass(frozen=True, eq=False)
class MarkovChain(Family):
    """A transition's level is the position of the state that it leads to."""

    allowed: Flags | None = None  # None if every transition is

    declarations = (INITIAL, TRANSITION)
    statistic_parts = ("rows", "first", "moves")
    signed_statistics = ()
    statistics_type = ChainCounts
    stackable = True
    can_overshoot = False
    conjugate = DirichletPosterior

    @property
    def initial(self) -> Floats:
        return self.parameters["initial"][:, 0]

    @property
    def transitions(self) -> Floats:
        return self.parameters["transition"]

    @cached_property
    def is_allowed(self) -> Flags:
        if self.allowed is None:
            return np.ones((self.n_states, self.n_states // self.n_models), bool)
        return np.tile(self.allowed, (self.n_models, 1))

    def within_allowed(self) -> Self:
        """Take the weight of the user's prior off the transitions that are not allowed."""
        if not self.user_prior:
            return self
        concentrations = np.where(self.is_allowed, self.user_prior["moves"], np.nan)
        return replace(self, user_prior={**self.user_prior, "moves": concentrations})

    @cached_property
    def stationary(self) -> Floats:
        """The stationary distribution, from the initial probabilities.

        Waiting half the time keeps them, and removes any period. Squaring never subtracts.
        """
        power = (self.transitions + np.eye(self.n_states)) / 2
        for _ in range(MOST_SQUARINGS):
            before, power = power, power @ power
            power /= power.sum(axis=1, keepdims=True)
            if np.allclose(power, before, rtol=1e-13, atol=0):
                break
        return self.initial @ power

    @property
    def expected_stay(self) -> Floats:
        """This is 1 / p(leaving), summed over the ways out, as 1 - p(staying) would lose digits."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(1 / (self.transitions * (1 - np.eye(self.n_states))).sum(axis=1))

    def sample_path(self, lengths: Integers, random: np.random.Generator) -> Integers:
        """Draw the states of new sequences, end to end."""
        cumulative = np.vstack([self.transitions, self.initial]).cumsum(axis=1)
        path, is_first = np.empty(lengths.sum(), np.intp), np.zeros(lengths.sum(), bool)
        is_first[lengths.cumsum() - lengths] = True
        sample_forward(cumulative, is_first, random.random(len(path)), path)
        return path

    def add_log_probability(self, block: Values, out: Floats) -> None:
        """Add nothing: the chain links rows, which is the recursions' work."""

    def statistics(self, block: Values, weights: Floats) -> ChainCounts:
        """Give zeros, to which the model adds what the recursions count."""
        return ChainCounts.of(np.zeros(self.n_states), np.zeros(self.is_allowed.shape))

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        counts = statistics["moves"] * self.is_allowed
        if not self.parameters and not counts.any():  # sequences of one row each
            counts = self.is_allowed.astype(np.float64)
        return {
            "initial": probabilities_of_states(self, "initial", statistics["first"]),
            "transition": ratio(counts, counts.sum(axis=1, keepdims=True)),
        }

    def expected_log_probability(self, statistics: Sums) -> Floats:
        first = weighted_logs(statistics["first"], log(self.parameters["initial"]))
        return first + weighted_logs(statistics["moves"], log(self.transitions))

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        """A state's pseudo-rows come first once, and spread evenly over its allowed transitions."""
        counts = rule.pseudo_rows * self.is_allowed / self.is_allowed.sum(axis=1, keepdims=True)
        prior = ChainCounts.of(np.full(self.n_states, rule.pseudo_rows), counts)
        return replace(self, prior=prior if rule.pseudo_rows else None)

    def log_prior(self) -> Floats | float:
        """Fixed probabilities are not estimated, so a 0 among them costs nothing."""
        if not self.prior:
            return 0.0
        first = self.prior["first"] * self.free("initial")
        if not self.parameters["initial"][self.free("initial")].any():  # the fixed ones sum to 1
            first = 0 * first
        counts = self.prior["moves"] * self.free("transition")
        return self.expected_log_probability(ChainCounts.of(first[:, 0], counts))

    def n_parameters(self) -> int:
        free = self.free("initial")
        initial = max(int(free.sum()) - 1, 0) if self.parameters["initial"][free].any() else 0
        return initial + int((self.is_allowed.sum(axis=1) - 1) @ self.free("transition")[:, 0])

    def reordered(self, order: Integers) -> Self:
        parameters = super().reordered(order).parameters
        moved = parameters["transition"].take(order, axis=1)
        return replace(self, parameters={**parameters, "transition": moved})

    def with_entries(self, entries: Entries, hold: bool = False) -> Self:
        """A start loses the transitions that are not allowed. In fixed values they are refused."""
        entry = entries.get(("transition", None))
        if entry and self.parameters and not hold and self.allowed is not None:
            kept = entry.values * self.allowed
            entry = entry._replace(values=ratio(kept, kept.sum(axis=1, keepdims=True)))
            entries = {**entries, ("transition", None): entry}
        return super().with_entries(entries, hold)

    def checked(self) -> Self:
        initial, free = self.parameters["initial"], self.free("initial")
        if "initial" in self.fixed and free.any():
            left = max(1 - initial[~free].sum(), 0.0)
            if abs(initial[free].sum() - left) > 1e-12:
                initial = np.where(free, left / free.sum(), initial)
        fixed = ~self.free("transition")
        if (fixed != fixed[:, :1]).any():
            raise SoftcountError(
                "A state's transitions are held together or not at all. To rule out single moves, "
                "use `allowed`."
            )
        barred = np.argwhere((self.transitions != 0) & ~self.is_allowed)
        if len(barred):
            raise SoftcountError(
                f"transitions{barred[0].tolist()} is not 0, but `allowed` rules that move out."
            )
        parameters = {
            "initial": summing_to_one(initial.T, "The initial probabilities").T.copy(),
            "transition": summing_to_one(self.transitions, "The transitions from each state"),
        }
        return replace(self, parameters=parameters)

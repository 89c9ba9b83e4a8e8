"""Random small networks, and brute force on them. It shares no code with softcount."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from softcount import BayesNet

logsumexp = np.logaddexp.reduce


@dataclass
class Truth:
    """Nodes c* are categories, r* real and p* Poisson. Arrays have an axis per category parent."""

    parents: dict
    probabilities: dict
    intercepts: dict
    coefficients: dict
    variances: dict
    rates: dict

    @classmethod
    def random(cls, seed, categories=5, reals=0, counts=0, density=0.5, zeros=0.0):
        random, truth = np.random.default_rng(seed), cls({}, {}, {}, {}, {}, {})
        for kind, count in ("c", categories), ("r", reals), ("p", counts):
            for name in (f"{kind}{place}" for place in range(count)):
                allowed = [own for own in truth.parents if own[0] in ("c", kind) and own[0] != "p"]
                chosen = [own for own in allowed if random.random() < density]
                truth.parents[name] = [str(own) for own in random.permutation(chosen)[:3]]
                shape = tuple(truth.size(own) for own in truth.discrete_parents(name))
                if kind == "c":
                    table = random.dirichlet(np.ones(random.integers(2, 4)), shape)
                    table *= (random.random(table.shape) >= zeros) | (
                        table == table.max(-1)[..., None]
                    )
                    truth.probabilities[name] = table / table.sum(axis=-1, keepdims=True)
                elif kind == "p":
                    truth.rates[name] = random.uniform(0.5, 6, shape)
                else:
                    truth.intercepts[name] = 2 * random.normal(size=shape)
                    truth.variances[name] = random.uniform(0.3, 2, shape)
                    inputs = [own for own in truth.parents[name] if own[0] == "r"]
                    truth.coefficients[name] = {own: random.normal(size=shape) for own in inputs}
        return truth

    @classmethod
    def of(cls, network, parents):
        """The numbers of a fitted network whose levels are 0, 1, 2…"""
        truth = cls(parents, {}, {}, {}, {}, {})
        for name in parents:
            switches, table = truth.discrete_parents(name), network.table(name)
            axes = [*switches, *[name] * (name[0] == "c")]
            table, shape = (
                table.sort(axes) if axes else table,
                [table[own].n_unique() for own in axes],
            )
            arrays = {own: table[own].to_numpy().reshape(shape) for own in table.columns}
            for keyword, part in KEYWORDS.items():
                if part in arrays:
                    getattr(truth, keyword)[name] = arrays[part]
            if name[0] == "r":
                inputs = [own for own in parents[name] if own[0] == "r"]
                truth.coefficients[name] = {own: arrays[f"coefficient_{own}"] for own in inputs}
        return truth

    def size(self, name):
        return self.probabilities[name].shape[-1]

    def discrete_parents(self, name):
        return [own for own in self.parents[name] if own[0] == "c"]

    @property
    def structure(self):
        return [
            *self.parents,
            *((own, name) for name in self.parents for own in self.parents[name]),
        ]

    @property
    def kinds(self):
        return {
            name: {"c": "category", "r": "real", "p": "count"}[name[0]] for name in self.parents
        }

    def network(self, **settings):
        keywords = {keyword: getattr(self, keyword) for keyword in (*KEYWORDS, "coefficients")}
        return BayesNet.from_parameters(structure=self.structure, **keywords, **settings)

    def numbers(self):
        arrays = [own[name] for own in map(self.__getattribute__, KEYWORDS) for name in sorted(own)]
        slopes = self.coefficients
        arrays += [slopes[name][own] for name in sorted(slopes) for own in sorted(slopes[name])]
        return np.concatenate([np.ravel(array) for array in arrays])

    def setting(self, name, world):
        return tuple(world[own] for own in self.discrete_parents(name))

    def gaussian(self, world):
        """The dense joint of the real nodes."""
        if not (names := list(self.intercepts)):
            return np.empty(0), np.empty((0, 0))
        slopes, means, variances = np.eye(len(names)), [], []
        for row, name in enumerate(names):
            at = self.setting(name, world)
            means.append(self.intercepts[name][at])
            variances.append(self.variances[name][at])
            for parent, own in self.coefficients[name].items():
                slopes[row, names.index(parent)] = -own[at]
        spread = np.linalg.inv(slopes)
        return spread @ means, spread * variances @ spread.T

    def worlds(self, row):
        """Each setting of the categories that the row allows: its log joint, and the reals' law."""
        row = {name: value for name, value in row.items() if value is not None}
        levels = [[row[c]] if c in row else range(self.size(c)) for c in self.probabilities]
        values = np.array([row.get(name, np.nan) for name in self.intercepts])
        shown, result = ~np.isnan(values), []
        for codes in itertools.product(*levels):
            world = dict(zip(self.probabilities, codes, strict=True))
            chances = [
                own[(*self.setting(c, world), world[c])] for c, own in self.probabilities.items()
            ]
            with np.errstate(divide="ignore"):
                total = np.log(chances).sum()
            for name in self.rates.keys() & row.keys():
                rate = self.rates[name][self.setting(name, world)]
                total += row[name] * math.log(rate) - rate - math.lgamma(row[name] + 1)
            mean, matrix = self.gaussian(world)
            if shown.any():
                own, miss = matrix[np.ix_(shown, shown)], (values - mean)[shown]
                total -= 0.5 * (
                    np.linalg.slogdet(2 * np.pi * own)[1] + miss @ np.linalg.solve(own, miss)
                )
                gain = matrix[:, shown] @ np.linalg.inv(own)
                mean, matrix = mean + gain @ miss, matrix - gain @ matrix[shown]
            result.append((world, total, mean, matrix))
        return result

    def score(self, row):
        return logsumexp([total for _, total, _, _ in self.worlds(row)])

    def posterior(self, row):
        worlds = self.worlds(row)
        score = logsumexp([total for _, total, _, _ in worlds])
        return [(world, np.exp(total - score), *rest) for world, total, *rest in worlds]

    def joint(self, row, names):
        table = np.zeros([self.size(name) for name in names])
        for world, chance, _, _ in self.posterior(row):
            table[tuple(world[name] for name in names)] += chance
        return table

    def moments(self, row, name):
        """The mean and variance of a numeric node."""
        parts = []
        for world, chance, mean, matrix in self.posterior(row):
            if name in self.rates:
                parts.append((chance, *[self.rates[name][self.setting(name, world)]] * 2))
            else:
                at = list(self.intercepts).index(name)
                parts.append((chance, mean[at], matrix[at, at]))
        chances, means, variances = np.transpose(parts)
        return chances @ means, chances @ (variances + (means - chances @ means) ** 2)

    def step(self, table, weights):
        """One textbook step of maximum-likelihood EM."""
        names, size = list(self.intercepts), len(self.intercepts) + 1
        counts = {name: np.zeros_like(own) for name, own in self.probabilities.items()}
        events = {name: np.zeros((*own.shape, 2)) for name, own in self.rates.items()}
        squares = {name: np.zeros((*own.shape, size, size)) for name, own in self.variances.items()}
        for row, weight in zip(table.to_dicts(), weights, strict=True):
            for world, chance, mean, matrix in (
                self.posterior(row) if set(row.values()) != {None} else ()
            ):
                point = np.append(mean, 1.0)
                for name in counts:
                    counts[name][(*self.setting(name, world), world[name])] += weight * chance
                for name in (name for name in events if row[name] is not None):
                    events[name][self.setting(name, world)] += (
                        weight * chance * np.array([row[name], 1])
                    )
                outer = np.outer(point, point)
                outer[:-1, :-1] += matrix
                for name in squares:
                    squares[name][self.setting(name, world)] += weight * chance * outer
        result = Truth(self.parents, {}, {}, {}, {}, {})
        result.probabilities = {
            name: own / own.sum(-1, keepdims=True) for name, own in counts.items()
        }
        result.rates = {name: own[..., 0] / own[..., 1] for name, own in events.items()}
        for name, own in squares.items():
            inputs, at = [*map(names.index, self.coefficients[name]), -1], names.index(name)
            pulls = own[..., inputs, at]
            line = np.linalg.solve(own[..., inputs, :][..., inputs], pulls[..., None])[..., 0]
            result.intercepts[name] = line[..., -1]
            result.coefficients[name] = dict(
                zip(self.coefficients[name], np.moveaxis(line, -1, 0), strict=False)
            )
            result.variances[name] = (own[..., at, at] - (line * pulls).sum(-1)) / own[..., -1, -1]
        return result


KEYWORDS = {
    "probabilities": "probability",
    "intercepts": "intercept",
    "variances": "variance",
    "rates": "rate",
}


def with_gaps(table, share, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        own.clone().scatter(np.flatnonzero(random.random(len(own)) < share), None) for own in table
    )

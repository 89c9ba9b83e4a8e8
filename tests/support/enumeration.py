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
                allowed = [
                    parent
                    for parent in truth.parents
                    if parent[0] in ("c", kind) and parent[0] != "p"
                ]
                chosen = [parent for parent in allowed if random.random() < density]
                truth.parents[name] = [str(parent) for parent in random.permutation(chosen)[:3]]
                shape = tuple(truth.size(parent) for parent in truth.discrete_parents(name))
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
                    inputs = [parent for parent in truth.parents[name] if parent[0] == "r"]
                    truth.coefficients[name] = {
                        parent: random.normal(size=shape) for parent in inputs
                    }
        return truth

    @classmethod
    def of(cls, network, parents):
        """The numbers of a fitted network whose levels are 0, 1, 2…"""
        truth = cls(parents, {}, {}, {}, {}, {})
        for name in parents:
            categories, table = truth.discrete_parents(name), network.table(name)
            axes = [*categories, name] if name[0] == "c" else categories
            table, shape = (
                table.sort(axes) if axes else table,
                [table[column].n_unique() for column in axes],
            )
            arrays = {column: table[column].to_numpy().reshape(shape) for column in table.columns}
            for keyword, part in KEYWORDS.items():
                if part in arrays:
                    getattr(truth, keyword)[name] = arrays[part]
            if name[0] == "r":
                inputs = [parent for parent in parents[name] if parent[0] == "r"]
                truth.coefficients[name] = {
                    parent: arrays[f"coefficient_{parent}"] for parent in inputs
                }
        return truth

    def size(self, name):
        return self.probabilities[name].shape[-1]

    def discrete_parents(self, name):
        return [parent for parent in self.parents[name] if parent[0] == "c"]

    @property
    def structure(self):
        return [
            *self.parents,
            *((parent, name) for name in self.parents for parent in self.parents[name]),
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
        arrays = [
            by_node[name]
            for by_node in map(self.__getattribute__, KEYWORDS)
            for name in sorted(by_node)
        ]
        slopes = self.coefficients
        arrays += [
            slopes[name][parent] for name in sorted(slopes) for parent in sorted(slopes[name])
        ]
        return np.concatenate([np.ravel(array) for array in arrays])

    def setting(self, name, world):
        return tuple(world[parent] for parent in self.discrete_parents(name))

    def gaussian(self, world):
        """The dense joint of the real nodes."""
        names = list(self.intercepts)
        if not names:
            return np.empty(0), np.empty((0, 0))
        slopes, means, variances = np.eye(len(names)), [], []
        for row, name in enumerate(names):
            at = self.setting(name, world)
            means.append(self.intercepts[name][at])
            variances.append(self.variances[name][at])
            for parent, slope in self.coefficients[name].items():
                slopes[row, names.index(parent)] = -slope[at]
        spread = np.linalg.inv(slopes)
        return spread @ means, spread * variances @ spread.T

    def worlds(self, row):
        """Each setting of the categories that the row allows: its log joint, and the reals' law."""
        row = {name: value for name, value in row.items() if value is not None}
        levels = [[row[c]] if c in row else range(self.size(c)) for c in self.probabilities]
        values = np.array([row.get(name, np.nan) for name in self.intercepts])
        observed, result = ~np.isnan(values), []
        for codes in itertools.product(*levels):
            world = dict(zip(self.probabilities, codes, strict=True))
            factors = [
                table[(*self.setting(c, world), world[c])]
                for c, table in self.probabilities.items()
            ]
            with np.errstate(divide="ignore"):
                total = np.log(factors).sum()
            for name in self.rates.keys() & row.keys():
                rate = self.rates[name][self.setting(name, world)]
                total += row[name] * math.log(rate) - rate - math.lgamma(row[name] + 1)
            mean, matrix = self.gaussian(world)
            if observed.any():
                block, miss = matrix[np.ix_(observed, observed)], (values - mean)[observed]
                total -= 0.5 * (
                    np.linalg.slogdet(2 * np.pi * block)[1] + miss @ np.linalg.solve(block, miss)
                )
                gain = matrix[:, observed] @ np.linalg.inv(block)
                mean, matrix = mean + gain @ miss, matrix - gain @ matrix[observed]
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
        for world, probability, _, _ in self.posterior(row):
            table[tuple(world[name] for name in names)] += probability
        return table

    def moments(self, row, name):
        """The mean and variance of a numeric node."""
        parts = []
        for world, probability, mean, matrix in self.posterior(row):
            if name in self.rates:
                parts.append((probability, *[self.rates[name][self.setting(name, world)]] * 2))
            else:
                at = list(self.intercepts).index(name)
                parts.append((probability, mean[at], matrix[at, at]))
        factors, means, variances = np.transpose(parts)
        return factors @ means, factors @ (variances + (means - factors @ means) ** 2)

    def step(self, table, weights):
        """One textbook step of maximum-likelihood EM."""
        names, size = list(self.intercepts), len(self.intercepts) + 1
        counts = {name: np.zeros_like(table) for name, table in self.probabilities.items()}
        events = {name: np.zeros((*values.shape, 2)) for name, values in self.rates.items()}
        squares = {
            name: np.zeros((*values.shape, size, size)) for name, values in self.variances.items()
        }
        for row, weight in zip(table.to_dicts(), weights, strict=True):
            for world, probability, mean, matrix in (
                self.posterior(row) if set(row.values()) != {None} else ()
            ):
                point = np.append(mean, 1.0)
                for name in counts:
                    counts[name][(*self.setting(name, world), world[name])] += weight * probability
                for name in (name for name in events if row[name] is not None):
                    events[name][self.setting(name, world)] += (
                        weight * probability * np.array([row[name], 1])
                    )
                outer = np.outer(point, point)
                outer[:-1, :-1] += matrix
                for name in squares:
                    squares[name][self.setting(name, world)] += weight * probability * outer
        result = Truth(self.parents, {}, {}, {}, {}, {})
        result.probabilities = {
            name: table / table.sum(-1, keepdims=True) for name, table in counts.items()
        }
        result.rates = {name: sums[..., 0] / sums[..., 1] for name, sums in events.items()}
        for name, products in squares.items():
            inputs, at = [*map(names.index, self.coefficients[name]), -1], names.index(name)
            pulls = products[..., inputs, at]
            fitted = np.linalg.solve(products[..., inputs, :][..., inputs], pulls[..., None])[
                ..., 0
            ]
            result.intercepts[name] = fitted[..., -1]
            result.coefficients[name] = dict(
                zip(self.coefficients[name], np.moveaxis(fitted, -1, 0), strict=False)
            )
            result.variances[name] = (products[..., at, at] - (fitted * pulls).sum(-1)) / products[
                ..., -1, -1
            ]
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
        column.clone().scatter(np.flatnonzero(random.random(len(column)) < share), None)
        for column in table
    )

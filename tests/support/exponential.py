"""A column kind from outside the package, written against the public `Family` alone."""

import numpy as np
from scipy import stats

from softcount.families import Family, Sums


class Exponential(Family):
    parameter_parts = ("scale",)
    statistic_parts = ("count", "total")

    def add_log_probability(self, block, out):
        scales = self.parameters["scale"]
        out -= np.log(scales) @ ~np.isnan(block).T + (1 / scales) @ np.nan_to_num(block).T

    def statistics(self, block, weights):
        return Sums({"count": weights @ ~np.isnan(block), "total": weights @ np.nan_to_num(block)})

    def estimate(self, statistics):
        count = statistics["count"]
        return {"scale": statistics["total"] / np.where(count > 0, count, np.nan)}

    def expected_log_probability(self, statistics):
        scales = self.parameters["scale"]
        return -(statistics["count"] * np.log(scales) + statistics["total"] / scales).sum()

    def distribution(self, place, states):
        return stats.expon(scale=self.parameters["scale"][states, place])


class RateExponential(Exponential):
    """The same distribution under the name of the Poisson's parameter."""

    parameter_parts = ("rate",)

    def add_log_probability(self, block, out):
        rates = self.parameters["rate"]
        out += np.log(rates) @ ~np.isnan(block).T - rates @ np.nan_to_num(block).T

    def estimate(self, statistics):
        return {"rate": 1 / super().estimate(statistics)["scale"]}

    def expected_log_probability(self, statistics):
        rates = self.parameters["rate"]
        return (statistics["count"] * np.log(rates) - statistics["total"] * rates).sum()

    def distribution(self, place, states):
        return stats.expon(scale=1 / self.parameters["rate"][states, place])

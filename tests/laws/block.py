"""Constrained covariances, the kinds that share the Gaussian block, and zero inflation.

Their M-steps are no textbook's. The tests of each family check that its fit ends at the maximum.
"""

from laws import hmms, mixtures

from softcount import Mixture, NaiveBayes

SCALED = ("lognormal", "category", "real", "zero+lognormal")
RANKED = ("quantile", "real", "quantile", "category")
HEAVY = ("student", "category", "real", "student")
INFLATED = ("zero+count", "zero+gamma", "category", "zero+negative-binomial", "zero+count")
REALS = ("real", "category", "real", "real")
EVERY_ESTIMATE = ("ml", "map", "bayes")

CASES = {
    "block-scaled": mixtures.case(Mixture, SCALED, estimates=EVERY_ESTIMATE),
    "block-ranked": mixtures.case(Mixture, RANKED, estimates=EVERY_ESTIMATE),
    "block-heavy": mixtures.case(Mixture, HEAVY),
    "block-inflated": mixtures.case(Mixture, INFLATED),
    "block-factors": mixtures.case(Mixture, (*REALS, "real"), 0.6, covariance="factor-1"),
    "block-VVE": mixtures.case(Mixture, REALS, covariance="VVE"),
    "block-naive-heavy": mixtures.case(NaiveBayes, HEAVY, 0.5),
    "block-naive-scaled": mixtures.case(NaiveBayes, (*SCALED, "zero+gamma"), 1),
    "hmm-tied-diag": hmms.case(RANKED, estimates=EVERY_ESTIMATE, covariance="tied-diag"),
    "hmm-heavy-VEV": hmms.case(HEAVY, covariance="VEV"),
    "hmm-inflated-EVI": hmms.case((*SCALED, "zero+count"), covariance="EVI"),
}
CASES = {name: case._replace(has_textbook_step=False) for name, case in CASES.items()}

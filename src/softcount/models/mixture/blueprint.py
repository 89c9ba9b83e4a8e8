"""The blueprints of the two models whose rows are independent: a mixture, and naive Bayes."""

from collections.abc import Sequence
from dataclasses import dataclass

from softcount.errors import SoftcountError, notice
from softcount.models.mixture.fit import MixtureFit, NaiveBayesFit
from softcount.models.mixture.logit import LogitWeights
from softcount.models.mixture.model import MixtureModel
from softcount.models.mixture.weights import MixingWeights
from softcount.models.states.blueprint import Blueprint, HiddenBlueprint, TableInfo
from softcount.tables.columns import Column, Index, Label


@dataclass(frozen=True, kw_only=True)
class MixtureBlueprint(HiddenBlueprint[MixtureFit]):
    model_name = MixtureFit.model_name
    noun = "component"
    spare_name = MixtureFit.noun
    most_states = 10_000
    latent = LogitWeights.declarations

    def blank(
        self, columns: tuple[Column, ...], states: tuple[Label, ...], info: TableInfo
    ) -> MixtureFit:
        return MixtureFit(
            MixtureModel.blank(columns, len(states), self.covariance),
            columns,
            info.named,
            info.library,
            covariance=self.covariance,
            states=states,
            target=info.target,
        )

    def announce(self, fit: MixtureFit) -> None:
        assert fit.statistics
        weights, counts = fit.model.latent, fit.model.latent_statistics(fit.statistics)
        if isinstance(weights, LogitWeights) and weights.is_separated(counts):
            notice(
                "The covariates rule some component in or out for some rows, so the shares' "
                "coefficients have no finite estimate: their size means little. Consider "
                "estimate='map'."
            )


@dataclass(frozen=True, kw_only=True)
class NaiveBayesBlueprint(Blueprint[NaiveBayesFit]):
    classes: tuple[Label, ...] = ()  # declared ahead of their rows

    model_name = NaiveBayesFit.model_name
    noun = NaiveBayesFit.noun
    latent = MixingWeights.declarations
    is_classifier = True
    default_target = NaiveBayesFit.noun

    def states(self, labels: Sequence[Label], before: Sequence[Label]) -> tuple[Label, ...]:
        classes = Index(before).joined(dict.fromkeys([*labels, *self.classes]))
        if not classes:
            raise SoftcountError(
                "NaiveBayes requires y to be passed, but the target y is None or all empty. To "
                "find groups without labels, use Mixture."
            )
        return classes

    def blank(
        self, columns: tuple[Column, ...], states: tuple[Label, ...], info: TableInfo
    ) -> NaiveBayesFit:
        return NaiveBayesFit(
            MixtureModel.blank(columns, len(states), self.covariance, plain_weights=True),
            columns,
            info.named,
            info.library,
            covariance=self.covariance,
            states=states,
            target=info.target,
        )

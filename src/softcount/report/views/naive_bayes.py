"""Naive Bayes, whose states are given classes."""

from softcount.errors import counted
from softcount.models.mixture.fit import NaiveBayesFit
from softcount.report.blocks import Findings
from softcount.report.views.states import StateView
from softcount.report.wording import joined, short


class NaiveBayesView(StateView[NaiveBayesFit]):
    plural_ending = "es"

    @property
    def title(self) -> str:
        return f"Naive Bayes with {len(self.fit.states)} {self.plural}"

    def opening(self) -> Findings:
        target = short(self.fit.target or "the class")
        if len(self.columns) < 4:
            source = joined(map(short, self.columns))
        else:
            source = counted(len(self.columns), "column")
        sentences = [f"The model predicts {target}, one of {self.state_count}, from {source}."]
        if self.record:
            sentences.append(f"It learned from {self.training_rows}.")
        return Findings("Naive Bayes", f"Predicting {target}", sentences)

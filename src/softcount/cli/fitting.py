"""What all the `fit` commands share: their options, and the steps from fitting to printing."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.kinds import kinds_in
from softcount.cli.options import (
    Json,
    Seed,
    Test,
    Weights,
    check_output,
    command_of,
    option,
)
from softcount.cli.saved import load_estimator
from softcount.cli.scaling import Scaling
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    from softcount.analysis.selection import Criterion
    from softcount.estimators.base import Estimator
    from softcount.estimators.em_estimator import EMEstimator

Grid = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class CommonOptions(Scaling):
    """The options of every model."""

    context: typer.Context
    output: Annotated[Path | None, option("MODEL", "Save the model here.", "--output", "-o")] = None
    kind: Annotated[list[str] | None, option("COL=KIND", "")] = None  # its help is in kinds.py
    weights: Weights = None
    seed: Seed = 0
    jobs: Annotated[int | None, option("N", "Threads; all cores by default.")] = None
    as_json: Json = False
    test: Test = None
    bootstrap: Annotated[int | None, option("N", "Give standard errors, from N refits.", min=2)] = (
        None
    )
    report: Annotated[Path | None, option("PAGE.html", "Write the findings as one HTML page.")] = (
        None
    )


@dataclass(frozen=True)
class EMFlags:
    """The options of the models that EM fits."""

    estimate: Annotated[
        str,
        option(
            "ml|map|bayes",
            "Maximum likelihood, with a weak prior, or averaging over the posterior.",
        ),
    ] = "map"
    smoothing: Annotated[float | None, option("K", "Laplace's k for categories and words.")] = None
    start: Annotated[Path | None, option("MODEL", "Begin EM at this model.")] = None
    fixed: Annotated[
        list[str] | None,
        option("NAME", "Hold a column, or a part such as means, as it is in --start."),
    ] = None
    starts: Annotated[int | None, option("N", "How many starts to try.", min=1)] = None
    max_iter: Annotated[int, option("N", "The most EM steps.", min=0)] = 1000
    tol: Annotated[float, option("GAIN", "Stop below this gain per row.", min=0)] = 1e-10


@dataclass(frozen=True)
class SelectionOptions:
    """The options of the commands that can choose among several candidates."""

    criterion: Annotated[
        str | None,
        option(
            "NAME", "Choose by bic (the default), aic, adjusted_bic, caic, icl, evidence or cv."
        ),
    ] = None
    folds: Annotated[int | None, option("N", "Choose by cross-validation in N folds.", min=2)] = (
        None
    )
    validation: Annotated[str | None, option("FILE", "Choose by the score of these rows.")] = None
    ratio_test: Annotated[
        int, option("N", "Test each K against the one before, on N simulated tables.", min=0)
    ] = 0


NO_SELECTION = SelectionOptions()


def fit_by_em(
    model: "EMEstimator[Any]",
    data: Data,
    labels: str | None,
    common: CommonOptions,
    em: EMFlags,
    grid: Grid | None = None,
    selecting: SelectionOptions = NO_SELECTION,
) -> None:
    """Set EM's options on a model, and go on as `fit` does."""
    model.set_params(
        estimate=em.estimate,
        smoothing=em.smoothing,
        fixed=em.fixed or None,
        n_init=em.starts,
        max_iter=em.max_iter,
        tol=em.tol,
    )
    start = {"start": load_estimator(em.start)} if em.start else {}
    fit(model, data, common, grid or {}, selecting, labels=labels, **start)


def fit(
    model: "Estimator[Any]",
    data: Data,
    common: CommonOptions,
    grid: Grid,
    selecting: SelectionOptions,
    **arguments: Any,
) -> None:
    """Fit, save, judge and print a model. `arguments` go to its `fit`.

    `grid` has a list of values for some arguments. If any has several, the best model is kept.
    """
    from softcount.cli.printing import print_model
    from softcount.estimators.em_estimator import EMEstimator

    _check_outputs(common, data.path, common.test, selecting.validation)
    if common.bootstrap and not isinstance(model, EMEstimator):
        raise SoftcountError("--bootstrap is for mixtures, naive Bayes, HMMs and networks.")
    defaults = _configure(model, common, grid)
    source, test_rows = data.file, data.other_file(common.test)
    candidates = {name: values for name, values in grid.items() if len(values) > 1}
    common.prepare(model, source, is_one_fit=not candidates)

    selection = uncertainty = test = None
    if candidates:
        if "start" in arguments:
            raise SoftcountError("--start begins one model, so it takes no list of candidates.")
        selection = softcount.select(
            model,
            source,
            candidates,
            criterion=cast("Criterion | None", selecting.criterion),
            cv=selecting.folds,
            validation=data.other_file(selecting.validation),
            ratio_test=selecting.ratio_test,
            sample_weight=common.weights,
            random_state=common.seed,
            **arguments,
        )
        model = selection.best_
    elif selecting != NO_SELECTION:
        raise SoftcountError("There is only one candidate to choose. Give several, as in -k 1:8.")
    else:
        model.fit(source, sample_weight=common.weights, **arguments)
    if common.checkpoint:
        model.set_params(checkpoint=None)
    if common.output:
        copy.copy(model).set_params(**defaults).save(common.output)

    y, labels, weights = arguments.get("y"), arguments.get("labels"), common.weights
    if common.bootstrap:
        model.bootstrap(source, common.bootstrap, sample_weight=weights, labels=labels)
        uncertainty = model.uncertainty_
    if test_rows is not None:
        test = softcount.evaluate(model, test_rows, y, sample_weight=weights)
    if common.report:  # before printing, which a closed pipe would end
        from softcount.report.page import write_report

        roles = {"y": y, "labels": labels, "sample_weight": weights}
        view, command = model.__softcount_view__(), command_of(common.context)
        write_report(view, common.report, source, roles, test, command=command)
    print_model(model, common.as_json, selection, uncertainty, test)


def _check_outputs(common: CommonOptions, *inputs: str | None) -> None:
    check_output(common.output, *inputs)
    check_output(common.report, *inputs)
    files = {"report": common.report, "output": common.output, "checkpoint": common.checkpoint}
    paths = {flag: path.resolve() for flag, path in files.items() if path}
    for one, other in combinations(paths, 2):
        if paths[one] == paths[other]:
            raise SoftcountError(f"--{one} and --{other} need a file each.")


def _configure(model: "Estimator[Any]", common: CommonOptions, grid: Grid) -> dict[str, Any]:
    """Set the options on a model, and give the defaults of those that its file should not keep."""
    defaults = model.get_params(deep=False)
    of_this_run = {"n_jobs": common.jobs, "progress": True, "memory": common.memory}
    of_this_run = {name: value for name, value in of_this_run.items() if name in defaults}
    kinds = kinds_in(common.kind or [])
    model.set_params(columns=kinds, random_state=common.seed, **of_this_run)
    model.set_params(**{name: values[0] for name, values in grid.items()})
    return {name: defaults[name] for name in of_this_run}

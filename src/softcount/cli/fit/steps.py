"""The steps that all the `fit` commands share: fit or select, save, judge and print."""

import copy
from itertools import combinations
from typing import TYPE_CHECKING, Any, cast

import softcount
from softcount.cli.data import Data
from softcount.cli.fit.options import CommonOptions, EMFlags, Grid, SelectionOptions
from softcount.cli.options import all_or_each, check_output, command_of
from softcount.cli.saved import load_estimator, print_model
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    from softcount.analysis.selection import Criterion
    from softcount.estimators.base import Estimator
    from softcount.estimators.em_estimator import EMEstimator
    from softcount.report.results import Selection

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
    from softcount.analysis.protocols import Resamplable

    _check_outputs(common, data.path, common.test, selecting.validation)
    if common.bootstrap and not isinstance(model, Resamplable):
        raise SoftcountError("--bootstrap is for mixtures, naive Bayes, HMMs and networks.")
    defaults = _configure(model, common, grid)
    source, test_rows = data.source(), data.other_source(common.test)
    candidates = {name: values for name, values in grid.items() if len(values) > 1}
    common.prepare(model, source, is_one_fit=not candidates)

    selection = uncertainty = test = None
    if candidates:
        selection = _select(model, data, candidates, common, selecting, arguments)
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
        resamplable = cast("EMEstimator[Any]", model)
        resamplable.bootstrap(source, common.bootstrap, sample_weight=weights, labels=labels)
        uncertainty = resamplable.uncertainty_
    if test_rows is not None:
        test = softcount.evaluate(model, test_rows, y, sample_weight=weights)
    if common.report:  # before printing, which a closed pipe would end
        roles = {"y": y, "labels": labels, "sample_weight": weights}
        from softcount.report.page import write_report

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
    kinds = all_or_each(common.kind or [], "--kind", "COL=KIND") or None
    model.set_params(columns=kinds, random_state=common.seed, **of_this_run)
    model.set_params(**{name: values[0] for name, values in grid.items()})
    return {name: defaults[name] for name in of_this_run}


def _select(
    model: "Estimator[Any]",
    data: Data,
    grid: Grid,
    common: CommonOptions,
    selecting: SelectionOptions,
    arguments: dict[str, Any],
) -> "Selection[Estimator[Any]]":
    if "start" in arguments:
        raise SoftcountError("--start begins one model, so it takes no list of candidates.")
    return softcount.select(
        model,
        data.source(),
        grid,
        criterion=cast("Criterion | None", selecting.criterion),
        cv=selecting.folds,
        validation=data.other_source(selecting.validation),
        ratio_test=selecting.ratio_test,
        sample_weight=common.weights,
        random_state=common.seed,
        **arguments,
    )

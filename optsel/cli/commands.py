"""What each subcommand does."""

import contextlib
import json
import re
import sys
from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any
from warnings import filterwarnings

import numpy as np
import pandas as pd

from optsel.analysis.assessment import IGNORED_START, Assessment
from optsel.analysis.subgroups import subgroup_labels
from optsel.data.files import Loaded, ReadOptions, read_input
from optsel.data.files.reading import without_cells
from optsel.data.names import is_record_name, listed
from optsel.data.structure import StructureWarning
from optsel.landscape.landscape import Landscape
from optsel.nested import comparison
from optsel.nested.assess import assess
from optsel.nested.permutations import check_permutations
from optsel.parallel.pools import resolve_jobs
from optsel.relevance.filter import RelevanceFilter
from optsel.report import terminal
from optsel.report.cautions import CAUTION, cautions, scarcity
from optsel.report.text import say
from optsel.saved.description import with_levels
from optsel.saved.frozen_model import MODEL_NAME, Model, load
from optsel.search.problem import Problem
from optsel.search.selector import SubsetSearch
from optsel.store.records import NOTES, Records
from optsel.store.secrets import check_is_path
from optsel.store.storage import JOURNAL_NAME, Store, open_store
from optsel.store.studies import find_searches, last_active, load_study
from optsel.structure.finding import doubts

_PLANTED_COLUMNS, _FOLDS = 20, 5
# On a smaller table, fits are so short that threads would mostly wait for each other.
_CELLS_FOR_THREADS = 50_000


def run(args: Namespace) -> None:
    options = ReadOptions(
        **{field.name: getattr(args, field.name) for field in fields(ReadOptions) if field.name in args}
    )
    loaded = read_input(
        args.data,
        target=args.target,
        groups=args.groups,
        time=args.time,
        drop=args.drop,
        options=options,
        weight=args.weight,
        event=args.event,
        exposure=args.exposure,
        keep=[*args.always, *args.adjust_for],
        by=args.by,
    )
    if loaded.recipe is not None:  # A column that was dropped may well be the one that names the rows.
        loaded.recipe.identifiers.extend(filter(is_record_name, args.drop))
    _select(args, loaded, args.study or Path(args.data).name.partition(".")[0] or None)


def demo(args: Namespace) -> None:
    from sklearn.datasets import load_breast_cancer

    bundled = load_breast_cancer(as_frame=True)
    rng = np.random.default_rng(0)
    noise = {f"noise {i + 1}": rng.permutation(bundled.data.iloc[:, i]) for i in range(_PLANTED_COLUMNS)}
    y = pd.Series(bundled.target_names[bundled.target], name="diagnosis")
    note = f"Wisconsin breast cancer data, bundled with scikit-learn, plus {_PLANTED_COLUMNS} planted noise columns."
    _select(
        args, Loaded(X=bundled.data.assign(**noise), y=y, groups=None, time=None, notes=[note]), args.study or "demo"
    )


def report(args: Namespace) -> None:
    from optsel.report.page import write_report

    store, landscape, notes = _latest(args.storage, args.study)
    folder = args.out or (args.storage if "://" not in args.storage and Path(args.storage).is_dir() else "optsel-out")
    if (model := _model_beside(args.storage, folder)) is not None and _describes(model, landscape):
        landscape = Landscape(with_levels(load_study(store, landscape.study_name), model))
    if (there := _model_beside(folder)) is not None and not _describes(there, landscape):
        folder = Path(folder, re.sub(r"[^\w.-]", "_", landscape.study_name))  # A folder holds one result.
    print(write_report(landscape, Assessment.of_search(store, landscape.study_name), folder, notes))


def _model_beside(*places: str) -> Model | None:
    """The saved model in one of these folders, or beside one of these files."""
    for place in map(Path, places):
        with contextlib.suppress(OSError, ValueError):
            return load((place.parent if place.is_file() else place) / MODEL_NAME)
    return None


def _describes(model: Model, landscape: Landscape) -> bool:
    chosen = list(landscape.chosen()["columns"]) if landscape.has_result else None
    return (model.study_name, model.columns) == (landscape.study_name, chosen)


def compare(args: Namespace) -> None:
    runs = [_latest(storage, None)[:2] for storage in (args.old, args.new)]
    changes = comparison.compare(*(landscape for _, landscape in runs))
    assessments = [Assessment.of_search(store, landscape.study_name) for store, landscape in runs]
    say([*changes.lines(), *terminal.scores_beside(assessments)], sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(vars(changes)))


def _latest(storage: str, name: str | None) -> tuple[Store, Landscape, list[str]]:
    """The search that ran last, and its notes. A rerun adds no trial, but it does write the folder's model."""
    store, model = open_store(storage, create=False), _model_beside(storage)
    last_run = model and model.study_name
    with store.guarded():
        searches = find_searches(store, name)
        *others, latest = sorted(searches, key=lambda study: (study.study_name == last_run, last_active(study)))
        landscape, notes = Landscape(latest), Records(latest).get(NOTES) or []
    if others:
        names = ", ".join(study.study_name for study in others)
        say(
            [f"Taking the latest study, {latest.study_name}. With `report`, --study picks another: {names}"], sys.stderr
        )
    return store, landscape, notes


def dashboard(args: Namespace) -> None:
    from optsel.report.dashboard import serve

    serve(args.storage, args.study, host=args.host, port=args.port)


def _by_row(args: Namespace, loaded: Loaded) -> dict[str, Any]:
    unstated = False if vars(args).get("independent") else None
    ties = {"groups": loaded.groups, "time": loaded.time}
    return {name: unstated if given is None else given for name, given in ties.items()} | {
        "sample_weight": loaded.weight,
        "exposure": loaded.exposure,
    }


def _select(args: Namespace, loaded: Loaded, name: str | None) -> None:
    from optsel.report.page import remove_report, write_report

    check_is_path(args.out, "--out")
    filterwarnings("ignore", category=StructureWarning)  # It is said below, in the command's words.
    filterwarnings("ignore", IGNORED_START)  # The assessment's summary says it.
    if (is_reviewed := args.permutations or args.learning_curve or loaded.by is not None) and args.no_assess:
        raise ValueError("--permutations, --by and --learning-curve are part of the assessment. Leave out --no-assess.")
    check_permutations(args.permutations)
    results = sys.stderr if args.json else sys.stdout
    by_row, search, found = _by_row(args, loaded), _search(args, name), []
    try:
        options = search.options()
        data = options.prepare(loaded.X, loaded.y, **by_row)
        found = [data.structure.describe(loaded.places, "--independent")] if data.structure else []
        found += doubts(data, "--groups")
    finally:  # The notes on the file may explain an error.
        say([*found, *loaded.notes], sys.stderr)
    settings = Problem.of(options, data).settings()
    if loaded.by is not None:  # So that it is refused before the search, not after it.
        subgroup_labels(loaded.by, loaded.X, data)
    warnings = cautions(data.table.at_hand().source, settings, chose_metric=args.scoring is not None)
    say(
        [*terminal.inferred(settings), *(CAUTION + warning for warning in (*warnings, *scarcity(settings)))], sys.stderr
    )
    notes = [
        *(CAUTION + warning for warning in warnings),
        *loaded.notes,
        *([f"Left out on request: {listed(args.drop)}."] if vars(args).get("drop") else []),
    ]

    Path(args.out).mkdir(parents=True, exist_ok=True)
    store = open_store(args.storage or Path(args.out) / JOURNAL_NAME)
    is_nested = is_reviewed or args.nested or options.trials_decide or options.start_from is not None
    fit = search.fit if args.no_assess or is_nested else search.fit_with_yardsticks
    search.set_params(storage=store)
    landscape = fit(loaded.X, loaded.y, **by_row).landscape_
    with store.guarded():
        Records(search.study_).put(NOTES, [without_cells(note) for note in notes])
    remove_report(args.out)  # Until the new one is written, it would pass for this model's.
    saved = replace(search.model_, reading=_reading(loaded, landscape, search.model_)).save(args.out)
    say(terminal.selection(landscape), results)

    assessment = _assess(args, search, loaded) if is_nested and not args.no_assess else None
    assessment = assessment or Assessment.of_search(store, landscape.study_name)
    say(
        ["", assessment.summary(), *terminal.review_tables(assessment)] if assessment else [terminal.NOT_ASSESSED],
        results,
    )
    page = write_report(landscape, assessment, args.out, notes=map(without_cells, notes))
    say(["", f"Report: {page}", f"Saved model: {saved}", f"Study: {landscape.study_name} in {store.label}"], results)
    if args.json:
        print(
            terminal.as_json(
                landscape,
                assessment,
                {"storage": store.label, "report": str(page), "saved_model": str(saved), "notes": notes},
            )
        )


def _reading(loaded: Loaded, landscape: Landscape, model: Model) -> dict[str, Any] | None:
    """With the columns that only the search found to label the rows."""
    if (recipe := loaded.recipe) is None:
        return None
    found = [*terminal.row_ids(landscape), *(landscape.structure.labels if landscape.structure else ())]
    found += [model.subjects] if model.subjects and model.subjects not in (*found, *model.columns) else []
    levels = {name: set(map(str, own.levels)) for name, own in model.wanted().items()}
    labels = {
        name: {code: label for code, label in own.items() if label in levels[name]}
        for name, own in recipe.value_labels.items()
        if name in levels
    }
    ties = [recipe.roles[role] for role in ("groups", "time") if role in recipe.roles]
    return vars(replace(recipe, identifiers=[*recipe.identifiers, *found, *ties], value_labels=labels))


def _search(args: Namespace, name: str | None) -> SubsetSearch:
    return SubsetSearch(
        None if args.model == "auto" else args.model,
        scoring=args.scoring,
        cv=_FOLDS if args.folds is None else args.folds,
        start_from=args.start_from and load(args.start_from),
        relevance="auto" if args.fdr == RelevanceFilter().fdr else args.fdr,
        tolerance=args.tolerance,
        n_trials="auto" if args.trials is None else args.trials,
        timeout=args.timeout,
        min_features=args.min_features,
        max_features=args.max_features,
        always=args.always,
        adjust_for=vars(args).get("adjust_for", ()),
        sampler="exhaustive" if args.exhaustive else None,
        study_name=name,
        n_jobs=args.jobs,
        random_state=args.seed,
        task=args.task or "auto",
        positive_class=args.positive,
        balance=args.balance,
        client=args.scheduler,
        verbose=True,
    )


def _assess(args: Namespace, search: SubsetSearch, loaded: Loaded) -> Assessment | None:
    # One worker to an outer fold gives the same result as one after the other.
    n_jobs = args.jobs or (
        min(resolve_jobs(-1), args.folds or _FOLDS) if np.prod(loaded.X.shape) >= _CELLS_FOR_THREADS else 1
    )
    by_row = _by_row(args, loaded)
    try:
        return assess(
            search,
            loaded.X,
            loaded.y,
            **by_row,
            cv=args.folds or "auto",
            permutations=args.permutations,
            by=loaded.by,
            learning_curve=args.learning_curve,
            n_jobs=n_jobs,
            random_state=args.seed,
            verbose=True,
        )
    except ValueError as error:  # Enough rows or groups for one level of folds can be too few for two.
        say([f"The selection could not be assessed inside outer folds: {error}"], sys.stderr)
        return None

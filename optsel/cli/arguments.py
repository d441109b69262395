"""The `optsel` command's arguments."""

import argparse
from typing import Any, NoReturn

from optsel.store.secrets import redact
from optsel.version import __version__


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.suggest_on_error = True

    def error(self, message: str) -> NoReturn:
        super().error(redact(message))  # It quotes arguments, and one may be a URL.


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="optsel", description="Find which columns matter, which few a model needs, and how sure that is."
    )
    parser.add_argument("--version", action="version", version=f"optsel {__version__}", help="show the version")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="select on a bundled table with planted noise")
    _add_search_options(demo, out="optsel-demo")

    run = commands.add_parser("run", help="select columns of a table in a file")
    run.add_argument(
        "data",
        metavar="DATA",
        help="CSV or TSV (also compressed), Parquet (also a folder), xlsx, ARFF, LIBSVM, Stata, SPSS or SAS",
    )
    run.add_argument("--target", required=True, metavar="COL", help="the column to predict")
    run.add_argument(
        "--groups", metavar="COL", help="rows that share this column's value, such as a patient, stay together"
    )
    run.add_argument("--time", metavar="COL", help="rows follow this column in time, and are validated on later ones")
    run.add_argument("--independent", action="store_true", help="do not look for copies, subjects or a time order")
    run.add_argument("--event", metavar="COL", help="whether the event was seen; the target is then the time until it")
    run.add_argument("--exposure", metavar="COL", help="how long each row was observed; the target is then a count")
    run.add_argument("--weight", metavar="COL", help="how much each row matters")
    run.add_argument("--by", metavar="COL", help="also give the score for each value of this column, such as the site")
    _add_list(run, "--adjust-for", "COL", "columns such as the batch: taken out of the others, and never selected")
    _add_list(run, "--drop", "COL", "columns to leave out")
    _add_search_options(run, out="optsel-out")
    _add_file_options(run, "Inferred unless given.", has_kinds=True)

    predict = commands.add_parser("predict", help="apply a run's model to another file")
    validate = commands.add_parser("validate", help="score a run's model on another cohort")
    for command in (predict, validate):
        command.add_argument("model", metavar="DIR", help="the --out folder of a run, or a saved model")
        command.add_argument("data", metavar="DATA", help="a table that holds the model's columns")
        _add_file_options(command, "As for the run's own file, unless given.", has_kinds=False)
    predict.add_argument("-o", "--output", metavar="FILE", help="the CSV to write (default: standard output)")
    predict.add_argument(
        "--threshold", type=float, metavar="P", help="predict the positive class from this probability"
    )
    predict.add_argument("--explain", type=int, default=0, metavar="N", help="add each row's N main reasons")
    predict.add_argument("--times", nargs="+", type=float, metavar="T", help="add the risk of the event by these times")
    _add_list(predict, "--id", "COL", "more columns to copy to the output")
    for role in ("target", "event", "exposure", "groups"):
        validate.add_argument(f"--{role}", metavar="COL", help="if it has another name than in the run")
    validate.add_argument("--json", action="store_true", help="print the result as one JSON object")

    compare = commands.add_parser("compare", help="say what changed between the selections of two runs")
    compare.add_argument("old", metavar="DIR", help="the earlier run's --out folder, storage file or URL")
    compare.add_argument("new", metavar="DIR", help="the later run's")
    compare.add_argument("--json", action="store_true", help="print the result as one JSON object")

    report = commands.add_parser("report", help="write the HTML report of a stored study")
    dashboard = commands.add_parser("dashboard", help="open a stored study in optuna-dashboard")
    for command in (report, dashboard):
        command.add_argument("storage", metavar="DIR|URL", help="the --out folder of a run, a storage file or a URL")
        command.add_argument("--study", metavar="NAME", help="which study, if there are several")
    report.add_argument("--out", metavar="DIR", help="where to write (default: DIR, or optsel-out)")
    dashboard.add_argument("--host", default="127.0.0.1", help="it has no login, so the default is %(default)s")
    dashboard.add_argument("--port", type=int, default=8080, help="default: %(default)s")
    return parser


def _tolerance(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # The search knows which words it takes.


def _add_list(group: Any, flag: str, metavar: str, text: str) -> None:
    group.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=text)


def _add_search_options(command: argparse.ArgumentParser, out: str) -> None:
    search = command.add_argument_group("search")
    search.add_argument("--trials", type=int, metavar="N", help="the study's total; raise it to search on")
    search.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="for the selection, and again for each outer fold"
    )
    search.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    search.add_argument("--scoring", metavar="METRIC", help="a scikit-learn metric, or a sum such as accuracy+roc_auc")
    search.add_argument(
        "--folds", type=int, metavar="N", help="default: 5; with --nested, more outer passes on few rows"
    )
    search.add_argument(
        "--fdr", type=float, default=0.05, help="the filter's false discovery rate (default: %(default)s)"
    )
    search.add_argument(
        "--model", choices=["auto", "linear", "trees"], default="auto", help="default: chosen from the data"
    )
    search.add_argument(
        "--tolerance", type=_tolerance, default="auto", metavar="SCORE", help="what is lost at most, as in 0.01 or 1%%"
    )
    search.add_argument("--min-features", type=int, default=1, metavar="N", help="the fewest columns to select")
    search.add_argument("--max-features", type=int, metavar="N", help="the most columns to select")
    search.add_argument("--start-from", metavar="DIR", help="an earlier run, whose columns stay unless clearly beaten")
    _add_list(search, "--always", "COL", "columns to keep in every subset")
    search.add_argument(
        "--task", choices=["classification", "regression", "count", "survival"], help="where the target leaves it open"
    )
    search.add_argument(
        "--positive",
        metavar="CLASS",
        help="the positive class, or the value of --event that marks the event of interest",
    )
    search.add_argument("--balance", action="store_true", help="train on balanced classes")
    search.add_argument("--exhaustive", action="store_true", help="try every subset")
    search.add_argument(
        "--no-assess", action="store_true", help="skip the outer folds, and the all-columns model and lasso"
    )
    search.add_argument("--nested", action="store_true", help="repeat the whole selection in outer folds")
    search.add_argument("--permutations", type=int, default=0, metavar="N", help="a p-value from up to N shuffles")
    search.add_argument("--learning-curve", action="store_true", help="also select on parts of the rows")

    work = command.add_argument_group("output and workers")
    work.add_argument(
        "--out", default=out, metavar="DIR", help="for the study, model and report (default: %(default)s)"
    )
    work.add_argument("--storage", metavar="URL", help="keep the study here instead of under --out")
    work.add_argument("--study", metavar="NAME", help="the study's name (default: the file's)")
    work.add_argument("--json", action="store_true", help="print the result as one JSON object")
    work.add_argument("--jobs", type=int, metavar="N", help="fits at once (default: one to search, more to assess)")
    work.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on this Dask scheduler's workers")


def _add_file_options(command: argparse.ArgumentParser, about: str, has_kinds: bool) -> None:
    group = command.add_argument_group("reading the file", about)
    group.add_argument("--sep", metavar="CHAR", help="the separator; 'tab' and 'space' work too")
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet, by name or number")
    group.add_argument("--header-row", type=int, metavar="N", help="the row of column names, from 1; 0 for none")
    group.add_argument("--date-order", choices=["dmy", "mdy"], help="how to read 01/02/2024")
    _add_list(group, "--missing", "TEXT", "more marks for a missing value: -999 in any column, or age=99 in one")
    if has_kinds:
        _add_list(group, "--categorical", "COL", "columns whose values are labels")
        _add_list(group, "--numeric", "COL", "columns whose values are quantities, even if written 007, <0.5 or 120/80")
    group.add_argument("--transpose", action="store_true", help="the file has one sample to a column")
    group.add_argument("--labels", metavar="FILE", help="a second table that holds the target, by sample name")

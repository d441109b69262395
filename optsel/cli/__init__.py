"""The `optsel` command and its exit codes. It imports nothing heavy, so that --help answers at once."""

import gc
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType

from optsel.cli.arguments import build_parser
from optsel.cli.streams import outliving_readers
from optsel.report.text import say
from optsel.store.secrets import redact

_INTERRUPTED = 130  # As a shell reports Ctrl-C.


@cache
def _loaded(module: str) -> ModuleType:
    """The libraries' objects live to the end. Walking them for garbage, now and at exit, costs half a second."""
    gc.disable()
    try:
        return import_module(f"optsel.cli.{module}")
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        module = "applying" if args.command in ("predict", "validate") else "commands"
        with outliving_readers():
            getattr(_loaded(module), args.command)(args)
    except KeyboardInterrupt:
        if args.command in ("run", "demo"):
            kept = redact(args.storage or args.out)
            print(f"\nStopped. Finished work is kept in {kept}: run the same command again to go on.", file=sys.stderr)
        return _INTERRUPTED
    except (ValueError, OSError, RuntimeError, ImportError) as error:
        say([f"optsel: error: {error}"], sys.stderr)
        return 1
    return 0

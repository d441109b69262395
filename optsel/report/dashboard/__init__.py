"""Opening a stored search in optuna-dashboard, which is an extra."""

import ipaddress
import socket
import sys
from importlib.util import find_spec
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from optsel.analysis.assessment import Assessment
from optsel.report.dashboard.own_views import amended
from optsel.report.text import say
from optsel.store.storage import Store, open_store
from optsel.store.studies import find_search, find_searches, load_study

__all__ = ["publish", "serve"]


def publish(storage: Any, study_name: str | None = None) -> list[str]:
    """Store our figures, and a note on the chosen trial, for optuna-dashboard. Returns the studies' names.

    Without `study_name`, each search in the storage gets them. A note that someone else wrote or edited is kept.
    """
    _require_dashboard()
    from optsel.report.dashboard.publishing import publish_on

    store = open_store(storage, create=False)
    with store.guarded():
        names = _main_studies(store, study_name)
        for name in names:
            with store.locks.hold(f"publish {name}"):
                publish_on(store, load_study(store, name), Assessment.of_search(store, name))
    return names


def serve(storage: Any, study_name: str | None = None, *, host: str = "127.0.0.1", port: int = 8080) -> None:
    """Publish, print each study's address, and serve until interrupted. Port 0 takes any free one."""
    _require_dashboard()
    from optuna_dashboard import wsgi

    store = open_store(storage, create=False)
    with _listen(host, port) as server:
        names = publish(store, study_name)
        with store.guarded():
            ids = [store.storage.get_study_id_from_name(name) for name in names]
        server.set_app(amended(wsgi(store.storage), store))
        bound = ipaddress.ip_address(server.socket.getsockname()[0])
        if not bound.is_loopback:
            say([f"There is no login: whoever can reach {bound} can read, change and delete studies."], sys.stderr)
        shown = "localhost" if bound.is_unspecified else f"[{bound}]" if bound.version == 6 else bound
        root = f"http://{shown}:{server.server_port}/dashboard/studies"
        say([f"{name}: {root}/{study_id}" for name, study_id in zip(names, ids)], sys.stdout)
        say(["Press Ctrl-C to stop."], sys.stderr)
        server.serve_forever()


def _require_dashboard() -> None:
    if find_spec("optuna_dashboard") is None:
        raise ImportError("The dashboard needs optuna-dashboard. Install it with: pip install 'optsel[dashboard]'")


def _main_studies(store: Store, study_name: str | None) -> list[str]:
    studies = find_searches(store, None) if study_name is None else [find_search(store, study_name)]
    return [study.study_name for study in studies]


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, *_: Any) -> None:
        """The page polls, and would scroll the address out of sight."""


def _listen(host: str, port: int) -> WSGIServer:
    """optuna-dashboard's `run_server` has one thread, which a browser's idle connection can block."""

    class Server(ThreadingMixIn, WSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        daemon_threads = True

    try:
        return Server((host, port), _QuietHandler)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port} ({error}). Choose another host or port.") from None

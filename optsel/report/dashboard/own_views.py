"""Making optuna-dashboard's own views agree with the landscape, by amending two of its answers to the browser.

The dashboard has no hook for this, so here alone optsel knows the shape of its HTTP interface. Nothing is written.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import parse_qs

from optuna import Study

from optsel.landscape.landscape import Landscape
from optsel.plugin.search_space import SearchSpace
from optsel.store.records import SPACE, Records
from optsel.store.storage import Store
from optsel.store.studies import load_study
from optsel.store.trial_attrs import COLUMNS, SIZE, SUBSET, WORKER

type Json = dict[str, Any]
type App = Callable[[Json, Callable[..., Any]], Iterable[bytes]]

_AMENDED = re.compile(r"/api/studies/(\d+)(/param_importances)?")
_SIZE, _VERDICT = "(size)", "(verdict)"
_VERDICTS = ["chosen", "as good", "undecided", "worse", "no score"]
_UNLISTED = (COLUMNS, SIZE, SUBSET, WORKER)
_MOST_AXES, _MOST_BARS = 8, 20


def amended(app: App, store: Store) -> App:
    def answer(environ: Json, start_response: Callable[..., Any]) -> Iterable[bytes]:
        asked = _AMENDED.fullmatch(environ["PATH_INFO"]) if environ["REQUEST_METHOD"] == "GET" else None
        if asked is None:
            return app(environ, start_response)
        heads: list[Any] = []
        # The page asks only for the trials that it lacks, but the chosen one may be among the others.
        after = int(parse_qs(environ.get("QUERY_STRING", "")).get("after", ["0"])[0])
        body = b"".join(app(environ | {"QUERY_STRING": ""}, lambda *head: heads.extend(head)))
        if heads[0].startswith("200"):
            content = json.loads(body)
            if view := _View.of(store, int(asked[1])):
                content = view.importances(content) if asked[2] else view.details(content)
            body = json.dumps(content if asked[2] else content | {"trials": content["trials"][after:]}).encode()
        start_response(heads[0], [(name, text) for name, text in heads[1] if name.lower() != "content-length"])
        return [body]

    return answer


class _View:
    def __init__(self, study: Study, landscape: Landscape) -> None:
        self._study, self._landscape, self._space = study, landscape, SearchSpace.of(Records(study)[SPACE])
        features, report = landscape.features(), landscape.relevance
        worth = features["effect"] * (1 if landscape.higher_is_better else -1) if report is None else report["shap"]
        by_column = worth.fillna(0).clip(lower=0).to_numpy()
        self._worth = {
            name: float(by_column[members].max()) for name, members in zip(self._space.params, self._space.members)
        }
        chosen = self._space.mask_of_columns(features["selected"].to_numpy().nonzero()[0].tolist())
        self._order = sorted(
            self._worth, key=lambda name: (-(chosen >> self._space.index_of[name] & 1), -self._worth[name])
        )

    @classmethod
    def of(cls, store: Store, study_id: int) -> _View | None:
        study = load_study(store, store.storage.get_study_name_from_id(study_id))
        try:
            return cls(study, Landscape(study))
        except ValueError:  # Not a study of subsets, or one with no result yet.
            return None

    def importances(self, answer: Json) -> Json:
        """Other parameters keep Optuna's figures. Without any, the columns get their SHAP values or effects."""
        by_objective = [[bar for bar in bars if bar["name"] not in self._worth] for bars in answer["param_importances"]]
        total = sum(self._worth.values()) * (self._landscape.found_signal is not False)
        if total and not any(by_objective):
            names = sorted(self._worth, key=self._worth.__getitem__, reverse=True)[:_MOST_BARS]
            by_objective[self._landscape.objective] = [
                {"name": name, "importance": self._worth[name] / total, "distribution": "IntDistribution"}
                for name in names
            ]
        return {"param_importances": by_objective}

    def details(self, answer: Json) -> Json:
        subsets, chosen = self._landscape.subsets().set_index("trial"), self._landscape.chosen()["trial"]
        facts = {
            row.Index: (row.size, "chosen" if row.Index == chosen else row.verdict) for row in subsets.itertuples()
        }
        sizes = {"type": "IntDistribution", "low": 0, "high": int(subsets["size"].max()), "step": 1, "log": False}
        verdicts = {
            "type": "CategoricalDistribution",
            "choices": [{"pytype": "str", "value": word} for word in _VERDICTS],
        }
        frozen, place = self._study.get_trials(deepcopy=False), {name: i for i, name in enumerate(self._order)}

        def in_order(params: list[Json]) -> list[Json]:
            return sorted(params, key=lambda param: place.get(param["name"], -1))

        for trial in answer["trials"]:
            trial["constraints"] = list(frozen[trial["number"]].constraints.values())
            if trial["state"] == "Pruned":
                trial.pop("values", None)  # Optuna gives it its last report.
            if (fact := facts.get(trial["number"])) is not None:
                own = [
                    _param(_SIZE, fact[0], fact[0], sizes),
                    _param(_VERDICT, fact[1], _VERDICTS.index(fact[1]), verdicts),
                ]
                trial["params"] = own + in_order(trial["params"])
        size, verdict = {"name": _SIZE, "distribution": sizes}, {"name": _VERDICT, "distribution": verdicts}
        answer["union_search_space"] = [size, verdict, *in_order(answer["union_search_space"])]
        # In the table, a list of names would wrap to many lines. The switches say the same.
        answer["union_user_attrs"] = [attr for attr in answer["union_user_attrs"] if attr["key"] not in _UNLISTED]
        # These are the axes of the parallel coordinates until others are ticked.
        shared = [axis for axis in answer["intersection_search_space"] if place.get(axis["name"], -1) < _MOST_AXES]
        answer["intersection_search_space"] = [size, *in_order(shared)]
        best = [chosen] if len(self._study.directions) == 1 else [trial.number for trial in self._study.best_trials]
        answer["plotly_graph_objects"].sort(key=lambda figure: (figure["id"] != "optsel-result", figure["id"]))
        is_chance = self._landscape.found_signal is False
        answer["best_trials"] = [trial for trial in answer["trials"] if trial["number"] in best and not is_chance]
        return answer


def _param(name: str, value: Any, number: int, distribution: Json) -> Json:
    return {
        "name": name,
        "param_internal_value": number,
        "param_external_value": str(value),
        "param_external_pytyp": str(type(value)),
        "distribution": distribution,
    }

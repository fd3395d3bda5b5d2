"""The tree as model.json: rules and counts, and nothing of any one patient."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stanprog.analyses.risk.pairs import Question
from stanprog.analyses.risk.predictors import Predictor
from stanprog.analyses.risk.rules import Rules
from stanprog.analyses.risk.tree import CODES, MISSING, Tree
from stanprog.core.arrays import Flags, Floats
from stanprog.core.bundle import plain, require_version
from stanprog.core.errors import InputError
from stanprog.core.result import Result

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class SavedTree:
    """`flagged` and `held_out_risk` are per leaf."""

    question: Question
    rules: Rules
    flagged: Flags
    held_out_risk: Floats
    bands: Sequence[float]
    simulated: bool

    def stored(self) -> dict[str, Any]:
        """Only the predictors that the tree splits on are kept."""
        rules, tree = self.rules, self.rules.tree
        used = sorted(set(tree.predictor[tree.is_split].tolist()))
        counts = zip(tree.pairs, tree.events, strict=True)
        nodes: list[dict[str, Any]] = [{"pairs": int(n), "events": int(e)} for n, e in counts]
        for node, *children in tree.splits:
            place = {"predictor": used.index(tree.predictor[node]), "children": children}
            nodes[node] |= place | _stored_split(rules, node)
        for leaf, node in enumerate(tree.leaves):
            nodes[node] |= {
                "node": rules.names[leaf],
                "rule": rules.node_rules[node],
                "held_out_risk": self.held_out_risk[leaf],
                "flagged": self.flagged[leaf],
            }
        predictors = [dataclasses.asdict(rules.predictors[column]) for column in used]
        return plain(
            {
                "format_version": FORMAT_VERSION,
                "kind": "risk",
                "simulated": self.simulated,
                "question": dataclasses.asdict(self.question),
                "bands": self.bands,
                "predictors": [{k: v for k, v in p.items() if k != "cuts"} for p in predictors],
                "nodes": nodes,
            }
        )


def _stored_split(rules: Rules, node: int) -> dict[str, Any]:
    predictor, second = rules.predictors[rules.tree.predictor[node]], rules.tree.second[node]
    test: dict[str, Any] = {"cut": rules.cut(node)}
    if predictor.categorical:
        test = {"levels": [level for code, level in enumerate(predictor.levels) if second[code]]}
    return test | {"missing_child": int(second[MISSING]), "met_missing": rules.met[node]}


def read_trees(source: str | Result) -> list[SavedTree]:
    """The tree of each horizon, from a result of `risk`, its folder or its model.json."""
    remedy = "Give --tree-file a model.json as 'stanprog risk' wrote it."
    if isinstance(source, Result) and source.model is None:
        raise InputError("The result given as tree_file grew no tree. Give the one that did.")
    name = "The result given" if isinstance(source, Result) else f"'{_model_file(source)}'"
    try:
        model: Any = (
            source.model
            if isinstance(source, Result)
            else json.loads(_model_file(source).read_bytes())
        )
        if model["kind"] != "risk":
            raise InputError(f"{name} holds a {model['kind']} model, not a risk tree. {remedy}")
        require_version(model["format_version"], FORMAT_VERSION, name)
        return [_restored(one) for one in [model, *model.get("other_horizons", [])]]
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a whole risk tree ({error}). {remedy}") from error


def _model_file(path: str) -> Path:
    file = Path(path) / "model.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"There is no file '{file}'. Give --tree-file a model.json from 'risk'.")
    return file


def _restored(model: dict[str, Any]) -> SavedTree:
    nodes = model["nodes"]
    predictors = []
    for column, entry in enumerate(model["predictors"]):
        cuts = {node.get("cut") for node in nodes if node.get("predictor") == column} - {None}
        predictors.append(Predictor(**entry, cuts=sorted(map(float, cuts))))
    tree = Tree(
        np.array([node.get("predictor", 0) for node in nodes], np.intp),
        np.array([node.get("children", [i, i]) for i, node in enumerate(nodes)], np.intp),
        np.array([_second(node, predictors) for node in nodes]),
        *(np.array([float(node[name]) for node in nodes]) for name in ("pairs", "events")),
    )
    below = tree.children[tree.is_split]
    ordered = (below > np.flatnonzero(tree.is_split)[:, None]).all()
    if not ordered or sorted(below.ravel()) != list(range(1, len(nodes))):
        raise ValueError("its nodes do not form a tree")
    if not ((tree.events >= 0) & (tree.events <= tree.pairs) & (tree.pairs > 0)).all():
        raise ValueError("its counts are impossible")
    leaves = [nodes[node] for node in tree.leaves]
    flagged, risk = np.array([leaf["flagged"] for leaf in leaves], bool), tree.risk[tree.leaves]
    if risk[flagged].min(initial=np.inf) <= risk[~flagged].max(initial=-np.inf):
        raise ValueError("its flagged leaves are not its riskiest")
    low, middle, high = map(float, model["bands"])
    return SavedTree(
        Question(**model["question"]),
        Rules(tree, predictors, np.array([bool(node.get("met_missing")) for node in nodes])),
        flagged,
        np.array([leaf["held_out_risk"] for leaf in leaves], float),
        (low, middle, high),
        bool(model["simulated"]),
    )


def _second(node: dict[str, Any], predictors: Sequence[Predictor]) -> Flags:
    second = np.zeros(CODES, bool)
    if "children" in node:
        predictor = predictors[node["predictor"]]
        if predictor.categorical:
            second[[predictor.levels.index(level) for level in node["levels"]]] = True
        elif node["cut"] is not None:
            second[predictor.cuts.index(node["cut"]) + 1 :] = True
        second[MISSING] = node["missing_child"]
    return second

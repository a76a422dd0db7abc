"""Bring what an earlier release stored up to date. No other module knows of old files."""

from pathlib import Path
from typing import Any

import torch

# Settings that GUESR's first files lack, with the values under which those models were trained.
_ADDED_TO_GUESR = {
    "attribute_weight": 0.0,
    "bucket_negatives": 0.0,
    "cl_interval": 1,
    "earliness_weight": 0.0,
    "eval_step": 1,
    "evidence": False,
    "lookahead_weight": 0.0,
    "muon": False,
}
# Likewise for the user-KNN models, under a key that only the models concerned have.
_ADDED_TO_KNN: dict[str, dict[str, Any]] = {
    "rank_similarity": {"max_raters": None},
    "survivors": {"patience": None},
    "fitness_rows": {"local_rounds": 0},
}


def migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a .pth or a .resume file. GUESR and its subclasses are known by a key of theirs."""
    for key, added in _ADDED_TO_KNN.items():
        if key in settings:
            settings = added | settings
    return _ADDED_TO_GUESR | settings if "interest_residual" in settings else settings


def migrated_run(run: dict[str, Any]) -> dict[str, Any]:
    """The contents of a .resume file."""
    settings = migrated(run["settings"])
    if settings["protocol"] != "recbole":
        settings = {"exclude_seen": True} | settings
    if settings.get("weight_decay") == "auto":
        # The first release kept this unresolved, and its rule has changed since.
        ran_with = run["snapshot"]["optimizer"]["param_groups"][0] if run["snapshot"] else None
        ran_with = ran_with or (run["record"] or {}).get("settings", settings)
        settings["weight_decay"] = ran_with["weight_decay"]
    return run | {"settings": settings}


def migrated_section(checkpoint: dict[str, Any], section: dict[str, Any], path: Path) -> dict[str, Any]:
    """The part of a .pth that serves, from format 1 to format 2. Its "config" is a plain dict by now."""
    if section["format_version"] > 1:
        return section
    settings, weights, model = checkpoint["config"], checkpoint["state_dict"], section["model"]
    if settings["model"] not in ("GUESR", "UserKNN", "KMeansCF", "PCAGAKM", "GACF"):
        model = {"family": "own", "class_name": settings["model"]}
    elif model["family"] == "guesr":
        model = model | {
            "buckets": None,
            "neighbours": weights["graph_layer.neighbours"],
            "neighbour_weights": weights["graph_layer.weights"],
        }
    else:
        model = model | {"settings": migrated(model["settings"])}
    items, offsets = section["history_items"], section["history_offsets"]
    added = {
        "exclude_seen": settings.get("exclude_seen") is not False,
        "catalogue": None,
        "history_times": None,
        "history_ratings": None,
        "filtered_items": items[:0],
        "filtered_offsets": torch.zeros_like(offsets),
    }
    return state_of_run(path) | added | section | {"format_version": 2, "model": model}


def state_of_run(path: Path) -> dict[str, Any]:
    """For a .pth that does not record these. A run writes its .resume first and its .json last."""
    finished = path.with_suffix(".json").exists() or not path.with_suffix(".resume").exists()
    return {"finished": finished, "saved_at": path.stat().st_mtime}

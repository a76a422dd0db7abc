"""Bring the settings that an earlier release stored up to date."""

from typing import Any

# Settings that GUESR's first files lack, with the values under which those models were trained.
_ADDED_TO_GUESR = {
    "attribute_weight": 0.0,
    "bucket_negatives": 0.0,
    "earliness_weight": 0.0,
}


def migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a .pth or a .resume file. GUESR and its subclasses are known by a key of theirs."""
    return _ADDED_TO_GUESR | settings if "interest_residual" in settings else settings


def migrated_run(run: dict[str, Any]) -> dict[str, Any]:
    """The contents of a .resume file."""
    settings = migrated(run["settings"])
    if settings.get("weight_decay") == "auto":
        # The first release kept this unresolved, and its rule has changed since.
        ran_with = run["snapshot"]["optimizer"]["param_groups"][0] if run["snapshot"] else None
        ran_with = ran_with or (run["record"] or {}).get("settings", settings)
        settings["weight_decay"] = ran_with["weight_decay"]
    return run | {"settings": settings}

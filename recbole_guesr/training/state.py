"""Everything that training carries from one epoch to the next, as data that loads weights-only."""

import random
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from recbole.data.dataloader import AbstractDataLoader, KnowledgeBasedDataLoader

Snapshot = dict[str, Any]


@runtime_checkable
class Stateful(Protocol):
    """A trainer or loader with state of its own. They share one snapshot, so their keys must differ."""

    def state_dict(self) -> Snapshot: ...

    def load_state_dict(self, state: Snapshot) -> None: ...


def take_snapshot(trainer: Stateful, loader: Any, device: torch.device) -> Snapshot:
    states = {
        "python": random.getstate(),
        "numpy": np.random.get_state(),  # noqa: NPY002 (RecBole's samplers draw from it)
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if device.type == "cuda" else None,
        "loader": interaction_loader(loader).generator.get_state(),
    }
    own = loader.state_dict() if isinstance(loader, Stateful) else {}
    return trainer.state_dict() | own | {"random": states}


def restore_snapshot(trainer: Stateful, loader: Any, device: torch.device, snapshot: Snapshot) -> None:
    trainer.load_state_dict(snapshot)
    if isinstance(loader, Stateful):
        loader.load_state_dict(snapshot)
    states = snapshot["random"]
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])  # noqa: NPY002
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and device.type == "cuda":
        torch.cuda.set_rng_state(states["cuda"])
    interaction_loader(loader).generator.set_state(states["loader"])


def interaction_loader(loader: Any) -> AbstractDataLoader:
    """A knowledge-based model's training loader wraps the ordinary one."""
    return loader.general_dataloader if isinstance(loader, KnowledgeBasedDataLoader) else loader

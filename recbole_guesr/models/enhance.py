"""The enhancement module (section 5.4 of the GUESR paper): the GIRG contrastive loss for any backbone."""

import sys
from typing import Any, ClassVar

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor, nn

from recbole_guesr.errors import UserError
from recbole_guesr.graph.settings import ContrastSettings
from recbole_guesr.host.contract import contract_of
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.models.graph_contrast import first_buckets, item_graph
from recbole_guesr.settings.base import read_settings


def enhance(backbone: type, name: str | None = None, *, item_embedding: str = "item_embedding") -> type:
    """Add GUESR's graph contrastive loss to a RecBole sequential model's own.

    Args:
        backbone: a subclass of `SequentialRecommender`, your own or RecBole's. It is left as it is.
        name: the new class's name, which results and checkpoints carry. The default is "E" and the
            backbone's name.
        item_embedding: the path of its item table, an `nn.Embedding`, such as "encoder.items". Row i must be
            item i. Later rows, such as a mask token, are ignored.

    Returns:
        A subclass of the backbone, to pass to `train`, `compare` or RecBole's `Config`.
    """
    if not (isinstance(backbone, type) and issubclass(backbone, SequentialRecommender)):
        raise UserError(f"enhance takes a subclass of RecBole's SequentialRecommender, not {backbone!r}.")
    if any(issubclass(group, ContrastSettings) for group in contract_of(backbone).settings.groups):
        raise UserError(f"{backbone.__name__} already has the contrastive loss.")
    name = name or f"E{backbone.__name__}"
    members = {
        "__doc__": f"{backbone.__name__}, trained together with the GIRG contrastive loss.",
        "__module__": sys._getframe(1).f_globals.get("__name__", "builtins"),  # as for a class statement
        "item_embedding_path": item_embedding,
    }
    return type(name, (Enhanced, backbone), members)


class ContrastiveTask(nn.Module):
    """Draws views and negatives, and scores an item table on them. It needs no trainer or loader of its own.

    Draws depend on the seed and the step alone. So the backbone's random numbers stay what they would be
    without the task, and a resumed run goes on where it stopped.
    """

    steps: Tensor
    buckets: Tensor

    def __init__(self, settings: ContrastSettings, dataset: RowDataset, seed: int) -> None:
        super().__init__()
        self.weight, self.seed = settings.cl_weight, seed
        graph = item_graph(dataset, settings)
        self.sampler = settings.contrast_sampler(graph, first_buckets(dataset, settings))
        self.loss = settings.contrastive_loss()
        self.register_buffer("steps", torch.tensor(0))
        if self.sampler.buckets:
            self.register_buffer("buckets", self.sampler.buckets.current.clone())

    def refresh(self, table: Tensor) -> None:
        """Move items between buckets by their present embeddings (Eq. 3). table [n_items, d]."""
        if buckets := self.sampler.buckets:
            buckets.current = self.buckets.cpu()
            buckets.refresh(table)
            self.buckets.copy_(buckets.current)

    def forward(self, table: Tensor) -> Tensor:
        """The weighted loss of the next draw (Eq. 7 and 9). [n_items, d] -> []."""
        draw = self.sampler.sample(np.random.default_rng([self.seed, int(self.steps)]))
        self.steps += 1
        return self.weight * self.loss(table, *(torch.from_numpy(part).to(table.device) for part in draw))


class Enhanced(SequentialRecommender):
    """What `enhance` puts ahead of a backbone."""

    settings_class: ClassVar[Any] = ContrastSettings
    item_embedding_path: str

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        if not isinstance(dataset, RowDataset):
            raise UserError(f"{config['model']} needs one row per interaction to build its item graph.")
        super().__init__(config, dataset)
        self.contrasted_rows = dataset.item_num
        self._contrasted_table()
        self.contrastive_task = ContrastiveTask(
            read_settings(ContrastSettings, config), dataset, config["seed"]
        )

    def train(self, mode: bool = True) -> "Enhanced":
        """Every trainer calls this at the start of an epoch, which is when the buckets move."""
        if mode and hasattr(self, "contrastive_task"):
            self.contrastive_task.refresh(self._contrasted_table())
        return super().train(mode)

    def calculate_loss(self, interaction: Interaction) -> Any:
        losses = super().calculate_loss(interaction)
        if not self.contrastive_task.weight:
            return losses
        contrast = self.contrastive_task(self._contrasted_table())
        return (*losses, contrast) if isinstance(losses, tuple) else losses + contrast

    def _contrasted_table(self) -> Tensor:
        """The rows of the backbone's table that are items; a mask token may follow them."""
        try:
            table = self.get_parameter(f"{self.item_embedding_path}.weight")
        except AttributeError:
            table = None
        if table is None or len(table) < self.contrasted_rows:
            tables = [path for path, module in self.named_modules() if isinstance(module, nn.Embedding)]
            raise UserError(
                f"{type(self).__name__} has no item table called {self.item_embedding_path}. Name it with "
                f"enhance(..., item_embedding=...). Its embeddings are: {', '.join(tables) or 'none'}."
            )
        return table[: self.contrasted_rows]

"""The class that a researcher's own encoder derives from."""

from typing import Annotated, Any, ClassVar

from pydantic import Field
from recbole.config import Config
from torch import nn

from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.models.baselines.one_pass import OnePassSettings
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.models.standalone import Standalone


class EncoderSettings(OnePassSettings):
    """An encoder of your own has the settings of packed training, and this one."""

    hidden_size: Annotated[int, Field(ge=1, le=2_048)] = 64
    """The width of the item vectors and of the encoder's states."""


class PackedRecommender(Standalone, PackedBase):
    """A sequential model that needs only an encoder, `packed_states(self, inputs, segments)`.

    It brings the item table, packed batches, the sampled softmax, and RecBole's `predict` and
    `full_sort_predict`.

    Args:
        config: the run's RecBole Config, which holds every setting.
        dataset: its training data set.
    """

    settings_class: ClassVar[Any] = EncoderSettings

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        super().__init__(config, dataset)
        self.keep_catalogue(dataset)
        self.hidden_size = config["hidden_size"]
        self.item_embedding = nn.Embedding(self.n_items, self.hidden_size)
        nn.init.normal_(self.item_embedding.weight, std=0.02)

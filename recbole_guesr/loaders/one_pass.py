"""The training loader of the `one-pass` variant: GUESR's packed sequences and shared negatives."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from recbole_guesr.loaders.packed import PackedBatches, PackedDataLoader
from recbole_guesr.sequence.negatives import NegativePool
from recbole_guesr.settings.validation import read_settings


class OnePassSettings(BaseModel):
    """Defaults, with a note on each key, are in properties/variant/OnePass/one-pass.yaml."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, frozen=True)

    loss_type: Annotated[str, Field(pattern="^CE$")]
    n_negatives: Annotated[int, Field(ge=1, le=16_384)]
    negative_power: Annotated[float, Field(ge=0, le=1)]
    mask_seen_negatives: bool
    lookahead_weight: Annotated[float, Field(ge=0)]
    train_batch_size: Annotated[int, Field(ge=1, le=65_536)]


class OnePassDataLoader(PackedDataLoader):
    def _make_batches(self) -> PackedBatches:
        settings = read_settings(OnePassSettings, self.config)
        items, offsets = self._dataset.histories()
        return PackedBatches(
            items,
            offsets,
            max_length=self.config["MAX_ITEM_LIST_LENGTH"],
            batch_size=settings.train_batch_size,
            pool=NegativePool(items, self._dataset.item_num, settings.n_negatives, settings.negative_power),
            exclude_seen=settings.mask_seen_negatives and bool(self.config["exclude_seen"]),
            lookahead=settings.lookahead_weight,
        )

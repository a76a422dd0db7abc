"""RecBole's trainer, for a model that trains packed."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import torch
from recbole.trainer import Trainer
from recbole.trainer import trainer as stock
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from recbole_guesr.errors import UserError
from recbole_guesr.host.contract import ranks_all
from recbole_guesr.loaders.packed import PackedDataLoader
from recbole_guesr.ranking import MAX_SCREENED, Filter
from recbole_guesr.sequence.packing import Segments
from recbole_guesr.sequence.screening import Screen

_PROBE_WIDTH = 4
_STEPS_PER_CHECK = 100


class PackedTrainer(Trainer):
    _screen: Screen | None = None

    def _train_epoch(
        self,
        train_data: PackedDataLoader,
        epoch_idx: int,
        loss_func: Callable[..., Any] | None = None,
        show_progress: bool = False,
    ) -> Any:
        """As RecBole's, which would wait for a GPU twice in each step to look at its loss."""
        check_encoder(self.model.eval())
        self.model.train()
        train_data.epoch, total = epoch_idx, torch.zeros(())
        with closing(self._steps(train_data, loss_func or self.model.calculate_loss)) as steps:
            bar = {"total": len(train_data), "desc": f"Train {epoch_idx:>5}", "ncols": 100}
            for count, loss in enumerate(stock.tqdm(steps, **bar) if show_progress else steps, 1):
                total = total + loss
                if count % _STEPS_PER_CHECK == 0:
                    self._check_nan(total.sum())
        self._check_nan(total.sum())
        return tuple(total.tolist()) if total.dim() else total.item()

    def _steps(
        self, train_data: PackedDataLoader, loss_func: Callable[..., Any]
    ) -> Generator[Tensor, None, None]:
        """Train for an epoch, yielding each step's loss, or its terms if the model gives a tuple."""
        for batch in train_data:
            self.optimizer.zero_grad()
            loss = loss_func(batch.to(self.device))
            terms = torch.stack([each.sum() for each in loss]) if isinstance(loss, tuple) else loss.squeeze()
            terms.sum().backward()
            if self.clip_grad_norm:
                clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
            self.optimizer.step()
            yield terms.detach()

    def _full_sort_batch_eval(self, batched_data: Any) -> Any:
        """Most metrics need only top-k lists, which a `Screen` finds faster than every score."""
        interaction, hidden, *relevant = batched_data
        vectors, k = self.model.item_vectors(), max(self.config["topk"])
        can_screen = vectors.is_cpu and vectors.dtype == torch.float32 and k <= MAX_SCREENED
        wanted = self.eval_collector.takes_lists and self.model.scores_by_queries
        if not (can_screen and wanted and ranks_all(self.config)):
            return super()._full_sort_batch_eval(batched_data)
        if self._screen is None or not self._screen.vectors.is_set_to(vectors):
            self._screen = Screen(vectors)
        return (
            interaction,
            self._screen.best(self.model.queries(interaction), Filter.of(hidden), k),
            *relevant,
        )


@torch.no_grad()
def check_encoder(model: Any) -> None:
    """Refuse an encoder that sees a later item or another user's: it would learn to read off its targets.

    Row j + 1 of the probe is row 0 with other values in cell j.
    """
    name, width = type(model).__name__, min(_PROBE_WIDTH, model.max_seq_length)
    cells = torch.arange(width, device=next(model.parameters()).device)
    like = model.embed_items(cells[:1])
    first, other = torch.randn(2, width, like.shape[1], generator=torch.Generator().manual_seed(0)).to(like)
    inputs = torch.cat([first[None], torch.where((cells[:, None] == cells)[:, :, None], other, first)])
    segments = Segments((cells % 2).repeat(width + 1, 1), cells, like.dtype)
    states = model.packed_states(inputs, segments)
    if states.shape != inputs.shape:
        raise UserError(f"{name}.packed_states gives {list(states.shape)}, not {list(inputs.shape)}.")
    rounding = 100 * torch.finfo(like.dtype).eps * states.norm(dim=2).max()
    moved = rounding < (states[1:] - states[0]).norm(dim=2).T
    if (moved & segments.mask[0].isinf()).any():
        raise UserError(
            f"In {name}.packed_states, a cell's state depends on a later cell or on another user's. Add "
            "segments.mask to attention scores, or start again wherever segments.positions is 0."
        )

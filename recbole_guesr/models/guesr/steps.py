"""GUESR's training steps on a CPU: threads take parts of a step, and only the rows that they read move."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr import workers
from recbole_guesr.graph.lazy_table import LazyTable, Read
from recbole_guesr.loaders.batches import PackedBatch
from recbole_guesr.loaders.packed import PackedDataLoader
from recbole_guesr.sequence.averaging import WeightAverage
from recbole_guesr.sequence.dropout import cutting_by

# A smaller part would spend much of its time in Python, which runs one thread at a time.
SMALLEST_PART = 768


class Gradients(NamedTuple):
    """The loss of some rows of a step, with its gradients for the dense weights and for each lazy table."""

    loss: float
    dense: list[NDArray]
    reads: list[list[Read]]

    def plus(self, other: "Gradients") -> "Gradients":
        return Gradients(
            self.loss + other.loss,
            [own + added for own, added in zip(self.dense, other.dense, strict=True)],
            [own + added for own, added in zip(self.reads, other.reads, strict=True)],
        )


def divided_steps(
    model: Any, loader: PackedDataLoader, optimizer: torch.optim.Optimizer, average: WeightAverage
) -> Iterator[Tensor]:
    """Train for an epoch, yielding each step's loss. Parts are added in order, so a seed gives one result."""
    threads = torch.get_num_threads()
    parts = int(np.clip(loader.step // workers.count() // SMALLEST_PART, 1, threads))
    averages = dict(zip(average.parameters, average.stored, strict=True))
    tables = {
        each.weight: LazyTable(each.weight, averages[each.weight], optimizer)
        for each in (model.item_embedding, model.user_embedding)
    }
    dense = [each for each in model.parameters() if each not in tables]

    def gradients(batch: PackedBatch, generator: torch.Generator | None) -> Gradients:
        with cutting_by(generator):
            loss = model.calculate_loss(batch) / workers.count()
        reads = [table.take_reads() for table in tables.values()]
        leaves = [*dense, *(read.values for own in reads for read in own)]
        found = (
            each.contiguous().numpy() for each in torch.autograd.grad(loss, leaves, materialize_grads=True)
        )
        return Gradients(
            loss.item(),
            [next(found) for _ in dense],
            [[read._replace(values=next(found)) for read in own] for own in reads],
        )

    with ExitStack() as stack:
        steps = loader.steps(parts)
        stack.callback(torch.set_num_threads, threads)
        stack.callback(model.lazy_tables.clear)
        for table in tables.values():
            stack.callback(table.catch_up)
        torch.set_num_threads(threads // parts)
        model.lazy_tables.update(tables)
        pool = ThreadPoolExecutor(parts, initializer=torch.set_num_threads, initargs=(threads // parts,))
        spread: Any = stack.enter_context(pool).map if parts > 1 else map
        for batches in steps:
            others = [torch.Generator().manual_seed(int(torch.randint(2**31, ()))) for _ in batches[1:]]
            own = reduce(Gradients.plus, spread(gradients, batches, [None, *others]))
            total = reduce(Gradients.plus, workers.from_all(own))
            for table, reads in zip(tables.values(), total.reads, strict=True):
                table.step(reads, average.rate, spread, parts)
            for weights, grad in zip(dense, total.dense, strict=True):
                weights.grad = torch.from_numpy(grad)
            optimizer.step()
            average.update(without=tables)
            yield torch.tensor(total.loss)

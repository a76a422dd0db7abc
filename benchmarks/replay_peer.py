"""RePlay's SASRec on saved histories. `step.py` and `replay_race.py` run this with RePlay's own Python.

python replay_peer.py HISTORIES.npz rate|curve

`rate` answers each line of its input by training for a while, and printing its targets a second. `curve`
prints each validation's epoch and NDCG@10, as JSON.
Batches are ready-made tensors and the loop is plain torch, so RePlay pays for no loader and no Lightning.
"""

import json
import sys
from itertools import chain, count, islice
from time import perf_counter

import numpy as np
import torch
from replay.data import FeatureHint, FeatureType
from replay.data.nn import TensorFeatureInfo, TensorSchema
from replay.nn.loss import CESampled
from replay.nn.sequential import SasRec

SIZE, LENGTH, BATCH, NEGATIVES = 64, 50, 128, 256
TIMED_BATCHES = 6
PATIENCE, MAX_VALIDATIONS = 3, 20


def make_model(n_items, dropout):
    item = TensorFeatureInfo(
        "item_id",
        is_seq=True,
        feature_type=FeatureType.CATEGORICAL,
        feature_hint=FeatureHint.ITEM_ID,
        embedding_dim=SIZE,
        cardinality=n_items,
        padding_value=n_items,
    )
    model = SasRec.from_params(TensorSchema([item]), SIZE, 2, 2, LENGTH, dropout)
    return SasRec(model.body, CESampled())


def latest(histories, n_items):
    """Each history's last LENGTH + 1 items, padded on the left."""
    windows = np.full((len(histories), LENGTH + 1), n_items)
    for window, history in zip(windows, histories, strict=True):
        window[-len(history) :] = history[-LENGTH - 1 :]
    return torch.from_numpy(windows)


def steps(model, optimizer, windows, n_items):
    """Train for an epoch, yielding each step's number of targets."""
    model.train()
    for batch in windows[torch.randperm(len(windows))].split(BATCH):
        real = batch[:, :-1] != n_items
        output = model(
            {"item_id": batch[:, :-1]},
            real,
            positive_labels=batch[:, 1:, None],
            negative_labels=torch.randint(n_items, (NEGATIVES,)),
            target_padding_mask=real[:, :, None],
        )
        optimizer.zero_grad()
        output["loss"].backward()
        optimizer.step()
        yield int(real.sum())


@torch.no_grad()
def ndcg_at_10(model, windows, histories, targets, n_items):
    model.eval()
    gains = []
    for users in torch.arange(len(windows)).split(BATCH):
        inputs = windows[users, 1:]
        scores = model({"item_id": inputs}, inputs != n_items)["logits"].numpy()
        for row, user in zip(scores, users.tolist(), strict=True):
            row[histories[user]] = -np.inf
            rank = np.count_nonzero(row >= row[targets[user]])
            gains.append((rank <= 10) / np.log2(rank + 1))
    return float(np.mean(gains))


def print_rates(model, optimizer, windows, n_items):
    stream = chain.from_iterable(steps(model, optimizer, windows, n_items) for _ in count())
    for _ in sys.stdin:
        next(stream)  # fills the caches again
        start = perf_counter()
        print(sum(islice(stream, TIMED_BATCHES)) / (perf_counter() - start), flush=True)


def main(path, part):
    saved = np.load(path)
    n_items, targets = int(saved["n_items"]), saved["targets"]
    histories = np.split(saved["items"], saved["offsets"][1:-1])
    torch.manual_seed(0)
    sparse = len(saved["items"]) < LENGTH * len(histories)
    model, windows = make_model(n_items, 0.2 if sparse else 0.1), latest(histories, n_items)
    optimizer = torch.optim.Adam(model.parameters(), 0.003, betas=(0.9, 0.98))
    if part == "rate":
        print_rates(model, optimizer, windows, n_items)
        return
    curve, every = {}, 2 if sparse else 5
    for epoch in range(1, MAX_VALIDATIONS * every + 1):
        list(steps(model, optimizer, windows, n_items))
        if epoch % every == 0:
            curve[epoch] = ndcg_at_10(model, windows, histories, targets, n_items)
            print(epoch, curve[epoch], file=sys.stderr)
            if epoch >= max(curve, key=curve.get) + PATIENCE * every:
                break
    print(json.dumps(list(curve.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])

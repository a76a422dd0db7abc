import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr import train
from recbole_guesr.sequence.augmentation import crop, in_batch_info_nce, mask, pick, reorder
from tests.support import rows_of, walks, write_dataset

WIDTH, TOKEN = 10, 99
LENGTHS = st.lists(st.integers(1, WIDTH), min_size=1, max_size=8)
RATIOS = st.sampled_from([0, 0.25, 0.5, 0.75, 1])


def counting(lengths):
    """Rows 1, 2, ..., length, padded."""
    lengths, places = torch.tensor(lengths), torch.arange(1, WIDTH + 1)
    return places * (places <= lengths[:, None]), lengths


def unpadded(view):
    rows = [
        (row[:length], row[length:]) for row, length in zip(*(part.tolist() for part in view), strict=True)
    ]
    assert not any(any(padding) for _, padding in rows)
    return [items for items, _ in rows]


@given(LENGTHS, RATIOS)
def test_a_crop_is_one_run_of_the_sequence(lengths, ratio):
    for items, length in zip(unpadded(crop(*counting(lengths), ratio)), lengths, strict=True):
        assert items == list(range(items[0], items[0] + max(1, int(length * ratio))))
        assert 1 <= items[0] <= items[-1] <= length


@given(LENGTHS, RATIOS)
def test_a_mask_hides_its_share_and_leaves_the_rest(lengths, ratio):
    for items, length in zip(unpadded(mask(*counting(lengths), ratio, TOKEN)), lengths, strict=True):
        assert items.count(TOKEN) == int(length * ratio)
        assert all(item in (place, TOKEN) for place, item in enumerate(items, 1))


@given(LENGTHS, RATIOS)
def test_a_reorder_permutes_within_one_run(lengths, ratio):
    for items, length in zip(unpadded(reorder(*counting(lengths), ratio)), lengths, strict=True):
        moved = [place for place, item in enumerate(items, 1) if item != place]
        assert sorted(items) == list(range(1, length + 1))
        assert not moved or moved[-1] - moved[0] < int(length * ratio)


def test_every_possible_view_is_drawn():
    torch.manual_seed(0)
    rows = counting([4] * 1000)
    views = [crop(*rows, 0.5), mask(*rows, 0.25, 9), reorder(*rows, 0.5)]
    drawn = {"".join(map(str, items)) for items in unpadded(pick(views))}
    assert drawn == {"12", "23", "34", "9234", "1934", "1294", "1239", "1234", "2134", "1324", "1243"}


def test_the_contrastive_loss_equals_a_loop_over_views():
    torch.manual_seed(0)
    views = torch.randn(8, 5)
    losses = []
    for index, view in enumerate(views):
        odds = (views @ view / 0.7).exp()
        losses.append(-(odds[(index + 4) % 8] / odds[torch.arange(8) != index].sum()).log())
    torch.testing.assert_close(in_batch_info_nce(*views.chunk(2), 0.7), sum(losses) / 8)


def test_cl4srec_is_sasrec_plus_the_contrastive_loss():
    write_dataset(rows_of(walks()))
    runs = [("SASRec", {}), ("CL4SRec", {"sequence_cl_weight": 0}), ("CL4SRec", {})]
    records = [
        train(model, "shop", epochs=1, MAX_ITEM_LIST_LENGTH=5, train_batch_size=64, **own)
        for model, own in runs
    ]
    sasrec, unweighted, full = (torch.load(record["checkpoint"])["state_dict"] for record in records)
    torch.testing.assert_close(unweighted["item_embedding.weight"], sasrec["item_embedding.weight"])
    assert not torch.allclose(full["item_embedding.weight"], sasrec["item_embedding.weight"], atol=1e-4)
    assert full["item_embedding.mask_vector"].any()

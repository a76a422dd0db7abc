import shutil
import sys
from pathlib import Path

import pytest
import torch

from recbole_guesr import UserError, load, register, train
from recbole_guesr.cli import main
from recbole_guesr.models.guesr.model import GUESR
from tests.serving.conftest import SMALL
from tests.support import rows_of, write_dataset


class Contrary(GUESR):
    def full_sort_predict(self, interaction):
        return -super().full_sort_predict(interaction)


def test_a_subclass_is_served_by_its_own_code_or_not_at_all(sequences, capsys, monkeypatch):
    write_dataset(rows_of(sequences))
    base, own = (
        train(each, "shop", **SMALL["GUESR"] | {"epochs": 1, "evidence": False})["checkpoint"]
        for each in (GUESR, Contrary)
    )
    torch.save(torch.load(own) | {"state_dict": torch.load(base)["state_dict"]}, own)
    shutil.rmtree("dataset")
    with pytest.raises(UserError, match=r"model_class=Contrary\), or --model=mymodel.Contrary"):
        load(own)
    for path, wrong in ((own, GUESR), (base, Contrary), (own, 3), (base, type("GUESR", (GUESR,), {}))):
        with pytest.raises(UserError, match="but the one given is"):
            load(path, model_class=wrong)
    plain, contrary = load(base), load(own, model_class=Contrary)
    for query in ({"users": "u1"}, {"history": ["i1", "i2"]}):
        expected, found = plain.recommend(**query, k=99)[::-1], contrary.recommend(**query, k=99)
        assert found["item_id"].tolist() == expected["item_id"].tolist()
        assert found["score"].tolist() == pytest.approx((-expected["score"]).tolist(), abs=1e-5)
    assert contrary.similar_items("i1").equals(plain.similar_items("i1"))
    capsys.readouterr()
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["recommend", own, "--history=i1,i2", "--k=1", f"--model={__name__}.Contrary"]) == 0
    assert capsys.readouterr().out.split()[1].split(",")[2] == found["item_id"][0]


def test_a_format_1_file_of_a_subclass_is_not_served_as_its_base():
    register()
    checkpoint = torch.load(Path(__file__).with_name("format-1") / "GUESR-repeats.pth")
    plain = load(Path(__file__).with_name("format-1") / "GUESR-repeats.pth").recommend("u1", 20)
    checkpoint["config"]["model"] = "Contrary"
    torch.save(checkpoint, "own.pth")
    with pytest.raises(UserError, match="your own class Contrary"):
        load("own.pth")
    found = load("own.pth", model_class=Contrary).recommend("u1", 20)
    assert found["item_id"].tolist() == plain["item_id"].tolist()[::-1]

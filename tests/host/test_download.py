import io
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from recbole.data.dataset import Dataset

from recbole_guesr import UserError, train
from recbole_guesr.loaders.datasets import RowDataset
from tests.support import HEADER, config_for, rows_of, walks

NAME = "amazon-sports-outdoors"
INTER = "\n".join([HEADER, *("\t".join(map(str, row)) for row in rows_of(walks()))])
ITEM = "item_id:token\tcategories:token_seq\ni1\t'Sports & Outdoors', 'Dance'\n"


def archive(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as contents:
        for name, text in files.items():
            contents.writestr(name, text)
    return data.getvalue()


@pytest.fixture
def server(monkeypatch):
    """A loopback server in place of RecBole's host. Set its `reply` to (status, body, stated length)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = self.server.reply
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        url = f"http://127.0.0.1:{running.server_port}/Amazon_Sports_and_Outdoors.zip"
        monkeypatch.setattr(Dataset, "_get_download_url", lambda *_, **__: url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize("folder", ["", "Amazon_Sports_and_Outdoors/"])
def test_a_missing_data_set_is_downloaded_once(server, folder):
    stem = folder + "Amazon_Sports_and_Outdoors"
    body = archive({f"{stem}.inter": INTER, f"{stem}.item": ITEM})
    server.reply = (200, body, len(body))
    first = train("Pop", NAME)
    assert sorted(path.name for path in Path("dataset").rglob("*")) == [NAME, f"{NAME}.inter", f"{NAME}.item"]
    server.reply = (403, b"", 0)
    assert train("Pop", NAME)["test_result"] == first["test_result"]


WHOLE = archive({"Amazon_Sports_and_Outdoors.inter": INTER})
OTHER = archive({"README": "nothing"})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((403, b"", 0), "403"),
        ((200, WHOLE[:100], len(WHOLE)), "bytes early"),
        ((200, b"<html>", 6), "not a zip file"),
        ((200, WHOLE[:90] + bytes(20) + WHOLE[110:], len(WHOLE)), ""),
        ((200, OTHER, len(OTHER)), "holds no"),
    ],
    ids=["denied", "cut short", "not an archive", "corrupt", "other files"],
)
def test_a_broken_download_leaves_nothing_and_says_which_files_go_where(server, reply, cause):
    server.reply = reply
    with pytest.raises(UserError, match=rf"(?s)Could not download.*{cause}.*dataset/{NAME}/{NAME}\.inter"):
        train("Pop", NAME)
    assert list(Path("dataset").rglob("*")) == []


def test_the_advice_after_a_failed_download_leads_to_a_run(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=r"(?s)refused.*drive\.google\.com") as failure:
        train("Pop", NAME)
    Path(re.search(r"save it as (.*?\.zip)", str(failure.value))[1]).write_bytes(WHOLE)
    assert train("Pop", NAME)["split"]["users"] == 40


def test_the_folder_left_empty_by_recboles_own_download_is_filled(server):
    Path("dataset", NAME).mkdir(parents=True)
    server.reply = (200, WHOLE, len(WHOLE))
    assert train("Pop", NAME)["split"]["users"] == 40


def opened(name):
    """The number of rows, and item i1's categories."""
    dataset = RowDataset(config_for("Pop", name, **UNFILTERED))
    catalogue = dataset.read_catalogue()
    return len(dataset), catalogue.categories[catalogue.ids.index("i1")]


UNFILTERED = dict.fromkeys(["val_interval", "user_inter_num_interval", "item_inter_num_interval"])
OPENED = (INTER.count("\n"), ("Sports & Outdoors", "Dance"))


@pytest.mark.parametrize("unzipped_into", [None, "dataset", "dataset/{archive}", "dataset/{name}"])
@pytest.mark.parametrize(
    ("name", "archive_name", "stem"),
    [
        ("yelp", "yelp", "yelp2022/yelp2022"),
        ("yelp", "yelp2020", "yelp2020/yelp2020"),
        ("yelp-2020", "yelp2020", "yelp2020/yelp2020"),
        ("amazon-books", "Amazon_Books", "Amazon_Books"),
    ],
)
def test_the_mirrors_archive_is_read_as_downloaded_or_unzipped(
    server, name, archive_name, stem, unzipped_into
):
    server.reply = (403, b"", 0)
    body = archive({f"{stem}.inter": INTER, f"{stem}.item": ITEM, f"__MACOSX/._{Path(stem).name}.inter": "?"})
    Path("dataset").mkdir()
    if unzipped_into is None:
        Path(f"dataset/{archive_name}.zip").write_bytes(body)
    else:
        zipfile.ZipFile(io.BytesIO(body)).extractall(unzipped_into.format(archive=archive_name, name=name))
    assert opened(name) == OPENED


def test_unpacking_writes_only_into_the_data_sets_folder_and_replaces_nothing():
    Path("dataset/shop").mkdir(parents=True)
    Path("dataset/shop/shop.item").write_text("item_id:token\tcategories:token_seq\ni1\tmine\n")
    Path("dataset/shop.zip").write_bytes(archive({"../../x.inter": INTER, "../../x.item": ITEM, "../y": ""}))
    assert opened("shop") == (OPENED[0], ("mine",))
    assert sorted(path.name for path in Path().rglob("*")) == [
        "dataset",
        "shop",
        "shop.inter",
        "shop.item",
        "shop.zip",
    ]


def test_an_archive_of_two_data_sets_is_refused():
    Path("dataset").mkdir()
    Path("dataset/shop.zip").write_bytes(archive({"a.inter": INTER, "b.inter": INTER}))
    with pytest.raises(UserError, match=r"unpack .*shop\.zip: the archive holds 2 \.inter files"):
        opened("shop")


def test_a_name_that_only_the_mirror_has_is_sent_there(monkeypatch):
    monkeypatch.setattr(Dataset, "_get_download_url", lambda *_, **__: None)
    with pytest.raises(UserError, match=r"mirror.*yelp2020\.zip.*2020 edition"):
        opened("yelp2020")

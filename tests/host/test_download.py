import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from recbole.data.dataset import Dataset

from recbole_guesr import UserError, train
from tests.support import HEADER, rows_of, walks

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
    with pytest.raises(UserError, match=rf"Could not download.*{cause}.*dataset/{NAME}/{NAME}\.inter"):
        train("Pop", NAME)
    assert list(Path("dataset").rglob("*")) == []


def test_offline_says_which_files_go_where(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=rf"refused.*{NAME}\.inter"):
        train("Pop", NAME)


def test_the_folder_left_empty_by_recboles_own_download_is_filled(server):
    Path("dataset", NAME).mkdir(parents=True)
    server.reply = (200, WHOLE, len(WHOLE))
    assert train("Pop", NAME)["split"]["users"] == 40

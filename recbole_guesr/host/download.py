"""Download one of RecBole's hosted data sets, whole or not at all."""

import shutil
import zipfile
import zlib
from http.client import HTTPException
from logging import getLogger
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.request import urlopen

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.utils.url import rename_atomic_files
from tqdm import tqdm

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.host.patching import wrap

_TIMEOUT_SECONDS = 30


def install() -> None:
    wrap(Dataset, "_download", lambda _original, dataset: download(dataset.config))


def expected_files(folder: Path, name: str) -> str:
    """A sentence on which files go where."""
    return (
        f"Put the interactions in {folder / name}.inter and, optionally, item categories in {name}.item "
        f"beside it; or set --data_path to the folder that holds {name}/."
    )


def download(config: Config) -> None:
    """Fetch the data set from the address in RecBole's table into `data_path`."""
    folder, name = Path(config["data_path"]), config["dataset"]
    unloaded = SimpleNamespace(config=config, dataset_name=name)
    url = Dataset._get_download_url(unloaded, "url", allow_none=True)
    if url is None:
        at_hand = [path.parent.name for path in folder.parent.glob("*/*.inter")]
        raise UserError(
            f"There is no data set '{name}' in {folder.parent}, and RecBole hosts none of that name."
            f"{suggestion(name, at_hand)} {expected_files(folder, name)}"
        )
    getLogger().info("Downloading %s from %s", name, url)
    try:
        _fetch(url, folder, name)
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Could not download '{name}' from {url}: {error}. {expected_files(folder, name)}"
        ) from error


def _fetch(url: str, folder: Path, name: str) -> None:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=f".{name}-") as scratch:
            archive, unpacked = Path(scratch) / "archive.zip", Path(scratch) / "files"
            with (
                archive.open("wb") as file,
                tqdm.wrapattr(response, "read", total=response.length, desc=name, disable=None) as source,
            ):
                shutil.copyfileobj(source, file)
            if response.length:
                raise OSError(f"the connection closed {response.length:,} bytes early")
            _unpack(archive, unpacked)
            rename_atomic_files(unpacked, PurePosixPath(url).stem, name)
            if not (unpacked / f"{name}.inter").is_file():
                raise FileNotFoundError(f"the archive holds no {name}.inter")
            unpacked.replace(folder)


def _unpack(archive: Path, folder: Path) -> None:
    """Some archives wrap their files in a folder; all files land directly in `folder`."""
    with zipfile.ZipFile(archive) as contents:
        folder.mkdir()
        for member in contents.infolist():
            if not member.is_dir():
                member.filename = PurePosixPath(member.filename).name
                contents.extract(member, folder)

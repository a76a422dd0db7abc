"""Find a data set's files: in its folder, as they came from RecBole's mirror, or by a download."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from itertools import product
from logging import getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.request import urlopen

from recbole.config import Config
from recbole.data.dataset import Dataset
from tqdm import tqdm

from recbole_guesr.data.presets import PAPERS_YELP, file_names, preset_of
from recbole_guesr.errors import UserError, suggestion

MIRROR = "https://drive.google.com/drive/folders/1so0lckI6N6_niVEYaBu-LIcpOdZf99kj"
_TIMEOUT_SECONDS = 30
# zipfile raises RuntimeError for an encrypted member, or a compression that it lacks.
_FAILURES = (OSError, HTTPException, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def find_data(config: Config) -> tuple[Path, str]:
    """The folder of the data set's files, and their name before the ending.

    Files that were unzipped by hand are read where they lie. Failing those, an archive in `data_path` is
    unpacked; failing that, the data set is downloaded if its folder is missing or empty.
    """
    folder, name = Path(config["data_path"]), config["dataset"]
    if config["benchmark_filename"]:
        return folder, name
    if found := find_unzipped(folder, name):
        return found
    for stem, place in product(file_names(name), (folder.parent, folder)):
        if (archive := place / f"{stem}.zip").is_file():
            getLogger().info("Unpacking %s into %s", archive, folder)
            with _scratch(folder, name, f"unpack {archive}") as scratch:
                _unpack(archive, scratch, folder, name)
            return folder, name
    if not any(folder.glob("[!.]*")):
        _download(config, folder, name)
    return folder, name


def find_unzipped(folder: Path, name: str, parts: list[str] | None = None) -> tuple[Path, str] | None:
    """As `find_data`, but that it writes nothing and fetches nothing. `parts` is `benchmark_filename`."""
    if (folder / ".".join([name, *(parts or [])[:1], "inter"])).is_file():
        return folder, name
    names = [] if parts else file_names(name)
    # An archive may wrap its files in a folder, and unzipping may add another.
    places = [
        top.joinpath(*inner)
        for top in (folder, folder.parent)
        for n in range(3)
        for inner in product(names, repeat=n)
    ]
    found = ((place, stem) for stem in names for place in places if (place / f"{stem}.inter").is_file())
    return next(found, None)


def expected_files(folder: Path, name: str) -> str:
    """A sentence on which files go where."""
    return (
        f"Put the interactions in {folder / name}.inter and, optionally, item categories in {name}.item "
        f"beside it; or set --data_path to the folder that holds {name}/."
    )


def _from_mirror(folder: Path, name: str) -> str:
    edition = f" {PAPERS_YELP}" if preset_of(name) == "yelp" else ""
    return (
        f"Fetch the data set from RecBole's mirror, {MIRROR}, save it as "
        f"{folder.parent / file_names(name)[0]}.zip, and run the same command again.{edition}"
    )


def _download(config: Config, folder: Path, name: str) -> None:
    unloaded = SimpleNamespace(config=config, dataset_name=name)
    url = Dataset._get_download_url(unloaded, "url", allow_none=True)
    if url is None and preset_of(name):
        raise UserError(f"There is no data set '{name}' in {folder.parent}. {_from_mirror(folder, name)}")
    if url is None:
        at_hand = [path.parent.name for path in folder.parent.glob("*/*.inter")]
        raise UserError(
            f"There is no data set '{name}' in {folder.parent}, and RecBole hosts none of that name."
            f"{suggestion(name, at_hand)} {expected_files(folder, name)}"
        )
    getLogger().info("Downloading %s from %s", name, url)
    with _scratch(folder, name, f"download '{name}' from {url}") as scratch:
        archive = scratch / ".zip"
        with (
            urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            archive.open("wb") as file,
            tqdm.wrapattr(response, "read", total=response.length, desc=name, disable=None) as source,
        ):
            shutil.copyfileobj(source, file)
            if response.length:
                raise OSError(f"the connection closed {response.length:,} bytes early")
        _unpack(archive, scratch, folder, name)


@contextmanager
def _scratch(folder: Path, name: str, task: str) -> Iterator[Path]:
    """A temporary folder beside `folder`. If the task fails, the message says how else to get the data."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=f".{name}-") as scratch:
            yield Path(scratch)
    except _FAILURES as error:
        raise UserError(
            f"Could not {task}: {error}.\n{_from_mirror(folder, name)}\n"
            f"Or use files of your own. {expected_files(folder, name)}"
        ) from error


def _unpack(archive: Path, scratch: Path, folder: Path, name: str) -> None:
    """Put the archive's one data set in `folder`, as `name`. No path in it decides where a file goes."""
    with zipfile.ZipFile(archive) as contents:
        # macOS adds a hidden twin of each file.
        stems = [
            each[:-6] for each in contents.namelist() if re.search(r"(^|[/\\])[^./\\][^/\\]*\.inter$", each)
        ]
        if len(stems) != 1:
            raise FileNotFoundError(
                f"the archive holds {len(stems) or 'no'} .inter files, and should hold one"
            )
        members = {
            name + match[1]: member
            for member in contents.infolist()
            if (match := re.fullmatch(rf"{re.escape(stems[0])}(\.\w+)", member.filename))
        }
        size = sum(member.file_size for member in members.values())
        if size > shutil.disk_usage(scratch).free:
            raise OSError(f"its files take {size:,} bytes, which the disk has no room for")
        for target, member in members.items():
            with contents.open(member) as source, (scratch / target).open("wb") as file:
                shutil.copyfileobj(source, file)
    folder.mkdir(exist_ok=True)
    # File by file, since Windows cannot replace an empty folder. The data set exists once its .inter does.
    for target in sorted(members, key=lambda each: each.endswith(".inter")):
        if not (folder / target).exists():
            (scratch / target).replace(folder / target)

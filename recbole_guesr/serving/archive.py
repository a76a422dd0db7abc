"""Read a torch file without RecBole, with its large tensors mapped from disk.

`torch.load` would need RecBole's classes on a list that the whole process shares. Here no name in the file
is ever imported: each is answered by a stand-in, and calling an unexpected one is refused.
"""

import mmap
import pickle
import re
import struct
from collections import OrderedDict
from io import BytesIO
from pathlib import Path
from shutil import copyfileobj
from typing import Any, BinaryIO, NoReturn
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor

from recbole_guesr.errors import UserError
from recbole_guesr.serving.stand_ins import StandIn

SMALLEST_MAPPED = 1 << 16  # bytes
_STORAGES = {
    f"torch.{name}Storage": getattr(torch, name.lower())
    for name in ("Double", "Float", "Half", "BFloat16", "Long", "Int", "Short", "Bool")
} | {"torch.CharStorage": torch.int8, "torch.ByteStorage": torch.uint8}
_ENUM = re.compile(r"recbole\.utils\.enum_type\.\w+")
# The objects in checkpoints. RecBole's models with side features also pickle a layer, with its whole dataset.
_EXPECTED = re.compile(
    r"recbole\.(config|data|model)\.[\w.]+|recbole_guesr\.serving\.saving\.StoredConfig"
    r"|scipy\.sparse\.\w+\.\w+_matrix|numpy\.(dtype|core\.multiarray\._reconstruct)"
    r"|torch\.nn\.modules\.[\w.]+|logging\.getLogger|collections\.(Counter|defaultdict)"
)


def read_archive(path: Path, verify: bool = True, mapped: bool = True) -> Any:
    """The file's contents. UserError if it holds code or is damaged.

    Large tensors are `mapped`, and checked if `verify`; or else they are read, which checks them. Nothing
    here touches the map, so a file that is cut short meanwhile cannot crash the process.
    """
    try:
        with path.open("rb") as file, ZipFile(file) as archive:
            if verify and mapped and archive.testzip():
                raise BadZipFile
            return _Reader(path, file, archive, mapped).load()
    except UserError:
        raise
    except Exception as error:  # pickle and zipfile document no full list of what damage raises
        if isinstance(error, OSError) and error.filename:
            raise UserError(f"Cannot read the model file {path}: {error.strerror}.") from error
        raise UserError(
            f"{path} is truncated, damaged or not a model file. Use a whole file that `train` saved."
        ) from error


class _Reader(pickle.Unpickler):
    def __init__(self, path: Path, file: BinaryIO, archive: ZipFile, mapped: bool) -> None:
        self.path, self.archive, self.folder = path, archive, archive.namelist()[0].partition("/")[0]
        self.file = file
        self.memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else None
        super().__init__(BytesIO(archive.read(f"{self.folder}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        """What it gives is new or immutable, since a pickle can set attributes on it."""
        full = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if _ENUM.fullmatch(full):
            return lambda value: value
        known = _STORAGES | {
            "collections.OrderedDict": OrderedDict,
            "__builtin__.set": set,
            "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
            "builtins.set": set,
            "numpy.core.multiarray.scalar": lambda kind, data: np.frombuffer(data, kind.arguments[0]).item(),
            "torch.device": lambda *parts: ":".join(map(str, parts)),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_tensor_v2": lambda flat, start, shape, strides, *_: Tensor.as_strided(
                flat, shape, strides, start
            ),
        }
        if full in known:
            return known[full]

        def refuse(*_: Any, **__: Any) -> NoReturn:
            raise UserError(
                f"{self.path} is not a model file of this release: it holds objects that could run code, so "
                "it was not opened. Use a file that `recbole-guesr train` saved."
            )

        # A Config of RecBole's own names the model's class, which may be anyone's.
        members = {} if _EXPECTED.fullmatch(full) else {"__new__": refuse}
        return type(name, (StandIn,), members | {"__module__": module})

    def persistent_load(self, storage: Any) -> Tensor:
        """A flat tensor. It lies uncompressed after a zip header, whose last two fields add to its length."""
        _, dtype, key, _, count = storage
        member = self.archive.getinfo(f"{self.folder}/data/{key}")
        if member.file_size != count * dtype.itemsize or member.compress_type:
            raise BadZipFile
        if not count:
            return torch.empty(0, dtype=dtype)
        if member.file_size < SMALLEST_MAPPED:
            return torch.frombuffer(bytearray(self.archive.read(member)), dtype=dtype).clone()
        if self.memory is None:
            own = mmap.mmap(-1, member.file_size)  # unlike the heap, it goes back to the system when dropped
            with self.archive.open(member) as stored:
                copyfileobj(stored, own)
            return torch.frombuffer(own, dtype=dtype)
        self.file.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", self.file.read(4)))
        return torch.frombuffer(self.memory, dtype=dtype, count=count, offset=start)

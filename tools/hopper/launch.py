"""A compiled kernel with its data, and the launch file that runs it."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = dict[str, Any]
Values = NDArray[np.float64]

NUMPY_TYPES = {"i8": "i1", "i32": "i4", "f16": "f2", "f32": "f4"}


@dataclass(frozen=True)
class Array:
    """A buffer. An input is filled with `hash`; an output starts unwritten unless it is filled."""

    dtype: str
    shape: tuple[int, int]
    fill: str | int | None = "hash"

    def hashed(self) -> Values:
        index = np.arange(self.shape[0] * self.shape[1], dtype=np.uint64)
        return ((index * 2654435761 % 2**32) >> 29).astype(np.float64).reshape(self.shape)


@dataclass(frozen=True)
class Data:
    """The buffers by name, the output last, and what that must hold."""

    buffers: dict[str, Array]
    expected: Values
    rtol: float = 0


@dataclass(frozen=True)
class Compiled:
    ptx: str
    launch: Table
    tensor_maps: dict[str, Table] = field(default_factory=dict)
    # Files that the line information names, to be put beside the PTX.
    sources: dict[str, str] = field(default_factory=dict)


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(value)


def toml_table(header: str, table: Table) -> str:
    rows = (f"{key} = {toml_value(value)}\n" for key, value in table.items() if value is not None)
    return f"\n{header}\n" + "".join(rows)


def portable(ptx: str) -> str:
    """Shortens the kernel's symbol, and takes this machine's folders out of the line information."""
    symbol = re.findall(r"\.entry (\w+)", ptx)[0]
    ptx = re.sub(r'(\.file\s+\d+ ")([^"]*)', lambda file: file[1] + short_path(file[2]), ptx)
    return ptx.replace(symbol, "main_kernel").rstrip("\0\n") + "\n"


def short_path(path: str) -> str:
    """A library's header keeps the folders by which it is known as one."""
    header = re.search(r"/(tl_templates|cutlass/include|nvidia/cu\d+)/.*", path)
    return header[0] if header else Path(path).name


def write(folder: Path, compiled: Compiled, data: Data) -> None:
    output = list(data.buffers)[-1]
    text = 'source = "kernel.ptx"\n'
    for name, array in data.buffers.items():
        length = array.shape[0] * array.shape[1]
        buffer = {"dtype": array.dtype, "len": length, "fill": array.fill}
        text += toml_table(f"[buffers.{name}]", buffer)
    for name, tensor_map in compiled.tensor_maps.items():
        text += toml_table(f"[tensor_maps.{name}]", tensor_map)
    text += toml_table("[[launch]]", {"kernel": "main_kernel"} | compiled.launch)
    text += toml_table(f"[expect.{output}]", {"file": "expected.npy", "rtol": data.rtol or None})

    folder.mkdir(parents=True)
    files = {"launch.toml": text, "kernel.ptx": portable(compiled.ptx)} | compiled.sources
    for name, contents in files.items():
        (folder / name).write_text(contents)
    np.save(folder / "expected.npy", data.expected.astype(NUMPY_TYPES[data.buffers[output].dtype]))

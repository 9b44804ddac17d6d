"""NVIDIA's Python bindings. Their modules, and cuda.core, reach each C function through a capsule of
the public Cython interface, so a capsule that is replaced in time redirects all of them."""

import ctypes
import importlib
import itertools
import linecache
import sys
from ctypes import POINTER, c_char_p, c_int, c_void_p, py_object
from typing import Any

from .device import stand_in

_name_of = ctypes.PYFUNCTYPE(c_void_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_point = ctypes.PYFUNCTYPE(c_int, py_object, c_void_p)(("PyCapsule_SetPointer", ctypes.pythonapi))

_Create = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_char_p, c_int, c_void_p, c_void_p)
_Compile = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, POINTER(c_char_p))
_LINE_OPTIONS = {b"-lineinfo", b"--generate-line-info", b"-G", b"--device-debug"}
_numbers = itertools.count(1)
#: A capsule does not keep its function alive.
_replacements: list[object] = []


def _replace(capsule: object, function: Any) -> None:
    _replacements.append(function)
    _point(capsule, ctypes.cast(function, c_void_p))


def replace_static_runtime() -> None:
    version = importlib.import_module("cuda.bindings").__version__.partition(".")[0]
    runtime = ctypes.CDLL(f"libcudart.so.{version}")
    for name, capsule in sys.modules["cuda.bindings.cyruntime"].__pyx_capi__.items():
        if hasattr(runtime, name):
            _replace(capsule, runtime[name])


def keep_lines_in_nvrtc() -> None:
    capsules = sys.modules["cuda.bindings.cynvrtc"].__pyx_capi__
    creating, compiling = capsules["nvrtcCreateProgram"], capsules["nvrtcCompileProgram"]
    create = _Create(_pointer_in(creating, _name_of(creating)))
    build = _Compile(_pointer_in(compiling, _name_of(compiling)))

    def create_with_place(program: int, source: bytes, name: bytes | None, *headers: int) -> int:
        return create(program, source and _placed(source, name), name, *headers)

    def build_with_lines(program: int, count: int, given: Any) -> int:
        options = given[:count]
        options += [] if _LINE_OPTIONS.intersection(options) else [b"-lineinfo"]
        return build(program, len(options), (c_char_p * len(options))(*options))

    _replace(creating, _Create(create_with_place))
    _replace(compiling, _Compile(build_with_lines))


def _placed(source: bytes, name: bytes | None) -> bytes:
    """Says where a source lies, so that a report can quote it: in the text of a calling module, or
    else in a file that only warpsift has."""
    text = source.decode(errors="replace")
    path, line = f"<{(name or b'program').decode(errors='replace')} {next(_numbers)}>", 1
    frame: Any = sys._getframe(1)
    while frame:
        before, found, _ = "".join(linecache.getlines(frame.f_code.co_filename)).partition(text)
        if found:
            path, line = frame.f_code.co_filename, before.count("\n") + 1
            break
        frame = frame.f_back
    else:
        stand_in().ask("source", path=path, text=text)
    quoted = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'#line {line} "{quoted}"\n'.encode(errors="surrogateescape") + source

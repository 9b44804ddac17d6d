"""CuTe DSL's runtime holds a static CUDA runtime. Its wheel also has the same code without one, as
an archive, which this links against the stand-in."""

import hashlib
import importlib.util
import os
import subprocess
from pathlib import Path

from .errors import InputError
from .frameworks import cache_folder

_ARCHIVE = "libcuda_dialect_runtime_static.a"


def install() -> None:
    package = importlib.util.find_spec("nvidia_cutlass_dsl")
    roots = package.submodule_search_locations or [] if package else []
    # With none, the first launch is refused for its static runtime.
    if archive := max(
        (it for root in roots for it in Path(root).glob(f"cu*/lib/{_ARCHIVE}")), default=None
    ):
        os.environ["CUTE_DSL_LIBS"] = str(_linked(archive))


def _linked(archive: Path) -> Path:
    folder = Path(cache_folder("cute-runtime"), hashlib.sha256(archive.read_bytes()).hexdigest())
    library, version = folder / "libcute_dsl_runtime.so", archive.parts[-3].removeprefix("cu")
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        # Several workers may be at it.
        own = folder / str(os.getpid())
        command = ["cc", "-shared", "-o", str(own), "-Wl,--whole-archive", str(archive)]
        try:
            subprocess.run(
                [*command, "-Wl,--no-whole-archive", f"-l:libcudart.so.{version}"], check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise InputError(f"cannot link CuTe DSL's runtime with `cc`: {error}") from None
        own.replace(library)
    return library

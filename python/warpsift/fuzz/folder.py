"""What a campaign saves: a folder for each bug, and a list of them. It replaces no file."""

import re
from pathlib import Path

import triton

from .. import InputError, __version__
from .bugs import Bug, read_known
from .programs import source_of
from .shrink import Failure

_LIST_HEADING = "# What `warpsift fuzz --triton` found. `--known` takes this file.\n\n"


def report_of(bug: Bug, failure: Failure) -> str:
    """`report.md`."""
    recipe, source = failure.recipe, source_of(failure.recipe)
    kernel = re.search(r"(?s)PROGRAMS = \d+\n+(.*?)\n+def reference", source)
    assert kernel is not None
    code = "kernel.ptx" if recipe.target.startswith("sm_") else "kernel.ll"
    return f"""\
# Triton {triton.__version__} on {recipe.target}: {bug.symptom}

This kernel is race-free as written, and all its values are small whole numbers. It needs these
features to fail: {", ".join(f"`{need}`" for need in sorted(bug.needs))}.

```python
{kernel[1]}
```

warpsift {__version__} simulated the compiled code, with no GPU:

```text
{failure.outcome.text}
```

| to see it | run |
|---|---|
| on a GPU, against NumPy; a race may need many runs | `python kernel.py` |
| in the code that failed, `{code}`, whose lines refer to `kernel.ttgir` | `warpsift check launch.toml` |
| with another build of Triton | `warpsift run --target {recipe.target} kernel.py -- 2 1` |
"""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._list = path, path / "bugs.toml"
        path.mkdir(parents=True, exist_ok=True)
        try:
            with self._list.open("x") as file:
                file.write(_LIST_HEADING)
        except FileExistsError:
            if not self._list.read_bytes().startswith(_LIST_HEADING.encode()):
                raise InputError(f"{self._list} is not warpsift's; save elsewhere") from None
            read_known(self._list)

    def claim(self, name: str) -> bool:
        """Makes a bug's folder, unless the name is taken."""
        try:
            (self.path / name).mkdir()
        except FileExistsError:
            return False
        return True

    def save(self, bug: Bug, failure: Failure) -> None:
        texts = {"kernel.py": source_of(failure.recipe), "report.md": report_of(bug, failure)}
        files = failure.outcome.files | {name: text.encode() for name, text in texts.items()}
        for name, contents in files.items():
            with (self.path / bug.name / name).open("xb") as file:
                file.write(contents)

    def list(self, bug: Bug) -> None:
        with self._list.open("a") as file:
            file.write(bug.as_toml())

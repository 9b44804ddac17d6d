"""The package leaves every write to the native module, which has the rule on overwriting."""

import ast
from pathlib import Path

import warpsift

WRITERS = {"open", "write_text", "write_bytes", "mkdir", "makedirs", "tofile", "savez", "rename"}
MODULES = {"shutil", "subprocess", "tempfile"}


def writes(source):
    """The names in it that can make a file."""
    nodes = ast.walk(ast.parse(source))
    fields = ("id", "attr", "name", "module")
    return {getattr(node, field, None) for node in nodes for field in fields} & (WRITERS | MODULES)


def test_no_python_code_writes_a_file():
    assert writes("import shutil\nopen(a, 'w')\nb.mkdir()") == {"shutil", "open", "mkdir"}
    files = list(Path(warpsift.__file__).parent.rglob("*.py"))
    assert files
    assert {file.name: found for file in files if (found := writes(file.read_text()))} == {}

"""The package leaves its reports to the native module, which has the rule on overwriting."""

import ast
from pathlib import Path

import warpsift

WRITERS = {"open", "write_text", "write_bytes", "mkdir", "makedirs", "tofile", "savez", "rename"}
MODULES = {"shutil", "subprocess", "tempfile"}
# A campaign only creates, appends, or works in a temporary folder. `test_fuzz.py` holds it to that.
OF_THE_FUZZER = {
    "fuzz/folder.py": {"open", "mkdir"},
    "fuzz/journal.py": {"open"},
    "fuzz/trial.py": {"write_text"},
    "fuzz/workers.py": {"tempfile", "open"},
}


def writes(source):
    """The names in it that can make a file."""
    nodes = ast.walk(ast.parse(source))
    fields = ("id", "attr", "name", "module")
    return {getattr(node, field, None) for node in nodes for field in fields} & (WRITERS | MODULES)


def test_no_other_python_code_writes_a_file():
    assert writes("import shutil\nopen(a, 'w')\nb.mkdir()") == {"shutil", "open", "mkdir"}
    root = Path(warpsift.__file__).parent
    found = {str(file.relative_to(root)): writes(file.read_text()) for file in root.rglob("*.py")}
    assert {file: names for file, names in found.items() if names} == OF_THE_FUZZER

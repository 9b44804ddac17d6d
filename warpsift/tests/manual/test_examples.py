"""Runs each page's blocks in order, in a copy of the checkout, as a reader would.

    ```sh              Each command must exit with 0.
    ```sh exits=1,0    Each command must exit with its own status.
    ```console         The `$` command must exit with 0, and print exactly the rest of the block.
    ```python          It must run, after the page's earlier Python.
    ```text output     The last block that ran must have printed these lines, in this order.
                       Straight after that block, the word `output` can be left out.

Any other `text` block is not run. It is for commands that need a GPU, a cluster, minutes of time or
files of the reader's own, and `test_names.py` checks what they name.
"""

import importlib.util
import re
import shutil
import subprocess

import pytest
from manual import PAGES, ROOT, blocks, commands, spans, words

#: These install or build warpsift, which takes minutes, so one of the two scripts must run them.
BUILDS = re.compile(
    r"(\w+=\S+ )*(cargo|pip|maturin|rustup|tools/build-site|pytest (-rs|\S+/browser))\b"
)
SCRIPTS = [".ci/run", "tools/check-shipping.sh"]

#: What a command or a Python block needs, besides the program that it starts with.
PROGRAMS = {r"\.cu\b(?!:)|^cmake": "nvcc", r"\.hip\b": "hipcc"}
MODULES = {
    r"--triton|examples/triton\S*\.py|^pytest|import triton": "triton",
    r"with_triton": "torch",
    r"with_numba": "numba_cuda",
    r"--triton|--warpsift|import warpsift": "warpsift",
}


class Missing(Exception):
    """A tool that is not installed."""


def require(text, *programs):
    programs += tuple(name for sign, name in PROGRAMS.items() if re.search(sign, text))
    modules = [name for sign, name in MODULES.items() if re.search(sign, text)]
    missing = [name for name in programs if not shutil.which(name)]
    missing += [name for name in modules if not importlib.util.find_spec(name)]
    if missing:
        raise Missing(" and ".join(sorted(set(missing))))


def is_held(command, script):
    """Whether a command of the script has these words in order, give or take folders and pins."""

    def plain(line):
        return [re.sub(r"==.*|[^=]*/(?=[^/])", "", word) for word in words(line)]

    return any(in_order(plain(command), plain(line)) for line in commands(script))


def in_order(wanted, given):
    rest = iter(given)
    return all(it in rest for it in wanted)


def lines_of(output):
    """Times vary, and are the only figures with three decimals."""
    return [re.sub(r" *\b\d+\.\d{3}\b", " TIME", line).rstrip() for line in output.splitlines()]


class Reader:
    def __init__(self, folder):
        self.folder, self.python, self.printed = folder, "", None

    def run(self, command, status=0):
        program, *arguments = words(command)
        if program == "cd":
            self.folder = (self.folder / arguments[0]).resolve(strict=True)
            return ""
        if BUILDS.match(command):
            scripts = ((ROOT / script).read_text() for script in SCRIPTS)
            assert any(is_held(command, it) for it in scripts), f"{SCRIPTS} lack `{command}`"
            return ""
        require(command, *([] if "/" in program else [program]))
        run = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        assert run.returncode == status, f"`{command}` printed:\n{run.stdout}"
        # Python's own failures exit with 1 too, as findings do.
        has_crashed = "Traceback (most" in run.stdout and "error[" not in run.stdout
        assert not has_crashed, f"`{command}` printed:\n{run.stdout}"
        return run.stdout

    def follow(self, block):
        assert set(block.marks) <= {"exits", "output"}
        if block.language == "sh":
            self.printed = Missing
            lines = commands(block.text)
            statuses = block.marks.get("exits", ",".join("0" * len(lines))).split(",")
            pairs = list(zip(lines, map(int, statuses), strict=True))
            self.printed = "".join(self.run(*pair) for pair in pairs)
        elif block.language == "console":
            command, _, shown = block.text.partition("\n")
            assert self.run(command.removeprefix("$ ")).rstrip() == shown.rstrip()
        elif block.language == "python":
            self.printed = Missing
            self.python += block.text
            require(self.python)
            (self.folder / "example.py").write_text(self.python)
            self.printed = self.run("python example.py")
        elif block.language == "text" and ("output" in block.marks or block.is_adjacent):
            assert self.printed is not None, "no command comes before this output"
            if self.printed is not Missing:
                is_shown = in_order(lines_of(block.text), lines_of(self.printed))
                assert is_shown, f"the real output is:\n{self.printed}"


def copy_checkout(folder):
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    # It has what the `cargo` commands built.
    (folder / "target").symlink_to(ROOT / "target")


def has_examples(page):
    return any(block.language in ("sh", "console", "python") for block in blocks(page))


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)])
def test_the_examples_do_what_the_page_shows(page, tmp_path):
    folder = tmp_path / "checkout"
    copy_checkout(folder)
    reader, skipped = Reader(folder), []
    for block in blocks(page):
        try:
            reader.follow(block)
        except Missing as tool:
            skipped.append(f"{block.place} for want of {tool}")
        except (AssertionError, ValueError) as error:
            error.add_note(f"in the block at {block.place}")
            raise
    shutil.rmtree(folder)
    if skipped:
        pytest.skip(", ".join(skipped))


def test_the_commands_inside_sentences_work(tmp_path):
    """Those that take no file of the reader's own, and have no PLACEHOLDER."""
    whole = r"warpsift (explain|scenarios|targets|learn|help)( [a-z0-9][\w-]*)?|pip install '\..*"
    found = {span for page in PAGES for span in spans(page) if re.fullmatch(whole, span)}
    assert found
    for command in sorted(found):
        Reader(tmp_path).run(command)


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nwarpsift check triton-11401\n```",
        "```sh exits=1\nwarpsift check 02-barriers --case place=between\n```",
        "```sh exits=1\nwarpsift check triton-11401 --no-such-flag\n```",
        "```sh exits=1\npython -c 'raise KeyError'\n```",
        "```sh\nwarpsift targets\n```\n\n```text\nsm_1\n```",
        "```sh\necho a; echo b\n```\n\nIt prints:\n\n```text output\nb\na\n```",
        "```console\n$ echo a; echo b\na\n```",
        "```python\nassert False\n```",
        "```sh\ncargo install --locked --path nowhere\n```",
    ],
)
def test_a_wrong_page_fails(page, tmp_path):
    (tmp_path / "page.md").write_text(page)
    reader = Reader(tmp_path)
    with pytest.raises(AssertionError):
        for block in blocks(str(tmp_path / "page.md")):
            reader.follow(block)

"""The subcommands, flags, scripts and cargo targets that a page names exist, even if it runs none."""

import functools
import itertools
import json
import re
import subprocess
import sys

import pytest
from manual import PAGES, ROOT, blocks, commands, spans, words

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
SCRIPT = re.compile(r"(?<![\w/])(?:benchmarks|tools)/[\w/.-]*\w")
#: Those of compute-sanitizer and IREE.
FOREIGN_FLAGS = {"--tool", "--kernel-name", "--kernel-name-exclude", "--log-file"}
FOREIGN_FLAGS |= {"--suppressions", "--xml", "--iree-hal-dump-executable-intermediates-to"}


@functools.cache
def help_of(*command):
    run = subprocess.run(
        [*command, "--help"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    if missing := re.search(
        r"No module named '?(torch|triton|playwright|numpy|warpsift)", run.stderr
    ):
        pytest.skip(f"`{' '.join(command)} --help` for want of {missing[1]}")
    text = run.stdout + run.stderr
    assert "usage:" in text.lower() and "error:" not in run.stderr.replace("error: usage", ""), text
    return text


def flags_of(*command):
    return set(FLAG.findall(help_of(*command)))


def subcommands():
    return re.findall(r"(?m)^  ([a-z]+)  ", help_of("warpsift"))


def plugin_flags():
    plugin = (ROOT / "python/warpsift/pytest_plugin.py").read_text()
    return set(re.findall(r'addoption\(\s*"(--[\w-]+)"', plugin))


def mentions(page):
    """Each code span, and each line of a block that can hold commands."""
    languages = ("sh", "console", "text", "yaml", "llvm")
    code = [block.text for block in blocks(page) if block.language in languages]
    return spans(page) + [line for text in code for line in commands(text)]


def calls(mention):
    """The words after each `warpsift` that starts a command, as far as they are its own."""
    start = r"""(?:^|[$|&'] ?|not |RUN: |release/|taskset -c \S+ )warpsift (?=[a-z]+\b(?![.\d]))"""
    for match in re.finditer(start, mention):
        yield list(
            itertools.takewhile(
                lambda it: it not in ("--", "|", "&&"), words(mention[match.end() :])
            )
        )


def given_flags(arguments):
    return {match[0] for word in arguments if (match := FLAG.match(word))}


def scripts(page):
    """Those that can be started, as opposed to folders, inputs and modules."""
    names = {name for mention in mentions(page) for name in SCRIPT.findall(mention)}
    texts = {name: (ROOT / name).read_text() for name in names if (ROOT / name).is_file()}
    return sorted(name for name, text in texts.items() if text[:2] == "#!" or "__main__" in text)


def starter(script):
    return (sys.executable, script) if script.endswith(".py") else (script,)


@pytest.mark.parametrize("page", PAGES)
def test_each_subcommand_exists_and_takes_the_flags_that_it_is_given(page):
    for mention in mentions(page):
        is_short = mention.partition(" ")[0] in subcommands() and mention in spans(page)
        for name, *arguments in calls(f"warpsift {mention}" if is_short else mention):
            assert name in subcommands(), mention
            if name == "help":
                continue
            mode = ["--triton"] if "--triton" in arguments else []
            known = flags_of("warpsift", name, *mode) | set(mode)
            assert given_flags(arguments) - known == set(), mention


@pytest.mark.parametrize("page", PAGES)
def test_each_flag_that_stands_alone_belongs_to_some_command(page):
    named = {flag for span in spans(page) if FLAG.match(span) for flag in FLAG.findall(span)}
    named |= set(re.findall(r"--warpsift[\w-]*", " ".join(mentions(page))))
    unknown = named - FOREIGN_FLAGS - plugin_flags()
    owners = [("warpsift", name) for name in subcommands() if name != "help"]
    # Slow starters come last, and are often not needed.
    ours = [it for it in scripts(page) if any(flag in (ROOT / it).read_text() for flag in unknown)]
    for owner in [*owners, *map(starter, ours), ("warpsift", "fuzz", "--triton")]:
        if unknown:
            unknown -= flags_of(*owner)
    assert unknown == set()


@pytest.mark.parametrize("script", sorted({name for page in PAGES for name in scripts(page)}))
def test_each_script_starts_and_takes_the_flags_that_it_is_given(script):
    known = flags_of(*starter(script))
    for mention in (mention for page in PAGES for mention in mentions(page)):
        assert given_flags(words(mention.partition(script)[2])) - known == set(), mention


@pytest.mark.parametrize("page", PAGES)
def test_each_example_benchmark_and_tool_exists(page):
    path = r"(?<![\w/])(?:examples|benchmarks|tools)/[\w/.-]*\w"
    names = {name for mention in mentions(page) for name in re.findall(path, mention)}
    assert {name for name in names if not (ROOT / name).exists()} == set()


def test_each_package_and_target_that_cargo_is_given_exists():
    listing = ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]
    packages = json.loads(subprocess.check_output(listing, cwd=ROOT))["packages"]
    known = {("-p", package["name"]) for package in packages}
    targets = [target for package in packages for target in package["targets"]]
    known |= {(f"--{kind}", target["name"]) for target in targets for kind in target["kind"]}
    lines = [it for page in PAGES for it in mentions(page) if re.search(r"\bcargo ", it)]
    named = set(re.findall(r" (-p|--test|--bin|--example) ([a-z][\w-]*)", "\n".join(lines)))
    assert named and named - known == set()

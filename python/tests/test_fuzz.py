import json
import random
import signal
import subprocess
import sys

import pytest

triton = pytest.importorskip("triton")

from warpsift.fuzz import command, trial
from warpsift.fuzz.bugs import Bug, read_known
from warpsift.fuzz.folder import Folder
from warpsift.fuzz.generate import THEMES, generate
from warpsift.fuzz.programs import Recipe, Step
from warpsift.fuzz.programs.recipe import KINDS
from warpsift.fuzz.shrink import Failure
from warpsift.fuzz.triage import triage
from warpsift.fuzz.workers import Workers

has_these_bugs = pytest.mark.skipif(triton.__version__ != "3.9.0", reason="needs Triton 3.9.0")


def step(kind, *bodies, **knobs):
    return Step(kind, knobs, tuple(map(tuple, bodies)))


def recipe(*steps, **settings):
    return Recipe("triton", "sm_90", settings, steps)


def specialized(at, **settings):
    loads = [step("load", tile=tile, via="descriptor", at=at) for tile in "ab"]
    loop = step("loop", [*loads, step("dot")], warp_specialize=True)
    return recipe(loop, step("store"), m=128, stages=2, **settings)


def outcome_of(program):
    [(_, outcome)] = Workers(1).outcomes([program])
    return outcome


def warpsift(*words):
    line = [sys.executable, "-m", "warpsift", *words]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.fixture
def fuzz(capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*words):
        status = command.main(["--triton", "--format=json", *map(str, words)])
        printed = capsys.readouterr()
        return status, printed.err if status == 2 else json.loads(printed.out)

    return run


def test_the_themes_use_every_kind_of_step():
    dice, features = random.Random(0), set()
    for name, theme in THEMES.items():
        target = next(it for it in ("sm_100", "gfx942") if it.startswith(theme.targets))
        for _ in range(40):
            features |= generate(dice, name, target, lambda _: 1).features()
    assert features >= KINDS.keys()


def test_a_program_whose_values_could_be_rounded_is_not_judged():
    growing = step("loop", [step("reduce", axis=None)], trips=5)
    outcome = outcome_of(recipe(step("load"), growing, step("store")))
    assert (outcome.result, outcome.reason) == ("refused", "it has no exact answer")


@has_these_bugs
def test_a_crash_of_the_compiler_is_counted_and_the_next_program_runs():
    programs = [specialized("moving"), specialized("moving", descriptors="device")]
    crash, sound = (outcome for _, outcome in Workers(2).outcomes(programs))
    assert (crash.result, sound.result) == ("crashed", "clean")
    assert "must have the same number of elements" in crash.reason


@has_these_bugs
def test_a_race_is_shrunk_saved_and_known_again_in_another_program(tmp_path):
    culprit = step("store", via="descriptor", transposed=True)
    noisy = recipe(step("load", padding=1), step("elementwise"), culprit, cluster=True, n=32)
    bug, smallest = triage(Failure(noisy, outcome_of(noisy)), [], Workers(1), len)
    assert bug.symptom == "race nvidia remote local_alloc"
    assert bug.needs == {"cluster", "load", "store", "store.transposed", "store.via=descriptor"}

    folder = Folder(tmp_path)
    assert folder.claim(bug.name) and not folder.claim(bug.name)
    folder.save(bug, smallest)
    folder.list(bug)
    assert warpsift("check", tmp_path / bug.name / "launch.toml").returncode == 1
    assert "[tensor_maps." in (tmp_path / bug.name / "launch.toml").read_text()
    assert "error[race]" in (tmp_path / bug.name / "report.md").read_text()

    other = recipe(step("load", halves=0), step("store", via="descriptor"), cluster=True, m=32)
    known = read_known(tmp_path / "bugs.toml")
    assert triage(Failure(other, outcome_of(other)), known, Workers(1), len) == (bug, None)


@has_these_bugs
def test_wrong_values_with_no_race_give_a_launch_that_expects_the_right_ones(tmp_path):
    outcome = outcome_of(specialized("equal", descriptors="device"))
    assert outcome.reason == "wrong-values sm_90-specialized"
    for name, contents in outcome.files.items():
        (tmp_path / name).write_bytes(contents)
    checked = warpsift("check", tmp_path / "launch.toml")
    assert checked.returncode == 1 and "wrong-output" in checked.stdout


@has_these_bugs
def test_a_bug_is_known_again_with_another_choice_of_a_feature_that_it_needs():
    program = specialized("equal", descriptors="device")
    known = Bug("equal", "wrong-values sm_90-specialized", program.features())
    variant = specialized("equal", descriptors="local")
    bug, smallest = triage(Failure(variant, outcome_of(variant)), [known], Workers(1), len)
    assert (bug.name, smallest) == ("equal", None)
    assert "descriptors=local" in bug.needs


@has_these_bugs
@pytest.mark.parametrize(("target", "via"), [("sm_100", "gather"), ("sm_120", "descriptor")])
def test_an_atomic_that_runs_twice_has_one_symptom_on_all_of_blackwell(target, via):
    body = [step("atomic"), step("load", tile="a", via=via), step("dot")]
    steps = step("loop", body, warp_specialize=True), step("store")
    outcome = outcome_of(Recipe("triton", target, {}, steps))
    assert outcome.reason == "wrong-count blackwell-specialized atomic"


@has_these_bugs
def test_an_mbarrier_that_ends_too_soon_does_not_hide_a_wrong_value():
    def outcome(*first):
        body = [*first, step("store"), step("load", tile="a", via="descriptor"), step("dot")]
        loop = step("loop", body, warp_specialize=True)
        return outcome_of(Recipe("triton", "sm_100", {"m": 64, "stages": 2}, (loop,)))

    assert outcome().reason == "barrier-misuse blackwell-specialized inval_barrier tc_gen5_mma"
    both = outcome(step("atomic"))
    assert both.reason == "wrong-count blackwell-specialized atomic"
    assert "is wrong in 1 of 1" in both.text and "error[barrier-misuse]" in both.text


@has_these_bugs
def test_a_read_of_unwritten_tensor_memory_names_its_operation():
    loop = step("loop", [step("dot"), step("store", via="scatter")], warp_specialize=True)
    outcome = outcome_of(Recipe("triton", "sm_100", {"m": 64}, (loop,)))
    assert outcome.reason == "unwritten blackwell-specialized tmem_load"


def test_a_campaign_resumes_to_the_same_record_whatever_its_jobs(fuzz, tmp_path):
    def record(name):
        entries = map(json.loads, (tmp_path / name / "campaign.jsonl").read_text().splitlines())
        return [(it.get("features"), it.get("result")) for it in entries]

    common = ["--target", "sm_80", "--save"]
    fuzz(*common, tmp_path / "whole", "--programs", 3, "--jobs", 2)
    fuzz(*common, tmp_path / "parts", "--programs", 1, "--jobs", 1)
    with (tmp_path / "parts/campaign.jsonl").open("a") as journal:
        journal.write('{"program": 1, "the')
    status, summary = fuzz(*common, tmp_path / "parts", "--programs", 3, "--jobs", 1)
    assert (status, summary["programs"]) == (0, 3)
    assert record("parts") == record("whole") and len(record("whole")) == 4

    assert fuzz(*common, tmp_path / "parts", "--programs", 9, "--time-limit", 0)[0] == 3
    assert "campaign with seed 0" in fuzz(*common, tmp_path / "parts", "--seed", 1)[1]
    fuzz(*common, tmp_path / "parts", "--programs", 3, "--shard", "2/2")
    shard = (tmp_path / "parts/campaign-2-of-2.jsonl").read_text().splitlines()
    assert [json.loads(line)["features"] for line in shard[1:]] == [record("whole")[2][0]]


@pytest.mark.parametrize(
    ("results", "status"),
    [
        (["clean", "clean", "crashed"], 0),
        (["clean", "clean", "unchecked"], 3),
        (["clean", "refused", "crashed"], 3),
        (["crashed", "unchecked", "crashed"], 2),
    ],
)
def test_a_campaign_passes_only_if_it_judged_its_programs(fuzz, monkeypatch, results, status):
    def outcomes(_, recipes):
        yield from zip(recipes, map(trial.Outcome, results), strict=True)

    monkeypatch.setattr(Workers, "outcomes", outcomes)
    assert fuzz("--programs", len(results))[0] == status


@pytest.mark.parametrize("name", ["bugs.toml", "campaign.jsonl"])
def test_a_file_of_the_user_stays_as_it_is(fuzz, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "save elsewhere" in fuzz("--save", tmp_path)[1]
    assert (tmp_path / name).read_text() == "mine"


def test_the_command_refuses_a_bad_list_of_known_bugs(tmp_path):
    (tmp_path / "known.toml").write_text('[[bug]]\nname = "only"\n')
    refused = warpsift("fuzz", "--triton", "--known", tmp_path / "known.toml")
    assert refused.returncode == 2 and "a bug has a `name`" in refused.stderr

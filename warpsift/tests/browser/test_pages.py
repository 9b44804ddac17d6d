"""Pages in headless Chromium. `WARPSIFT` names the program, and `chromium` is on the path."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[3]
WARPSIFT = Path(os.environ["WARPSIFT"]).resolve()
REUSE = (ROOT / "warpsift/tests/teaching/reuse.sift").read_text()

HOSTILE = "</script></svg><script>window.owned=1</script><img src=x onerror='window.owned=1'>&amp;"


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A page that must raise no error and fetch nothing. Its escaping has no policy to hide behind."""
    page = browser.new_page(bypass_csp=True, offline=True, viewport={"width": 1440, "height": 900})
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def show(page, tmp_path):
    def show(*words, files=None):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
        subprocess.run([WARPSIFT, *words, "--html", "page.html"], cwd=tmp_path, check=False)
        page.goto((tmp_path / "page.html").as_uri())

    return show


def cell(run, name):
    return run.locator(".state:visible .cell", has_text=name).locator("b")


def test_stepping_by_key_shows_memory_change_and_the_wrong_value_arrive(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    bad = page.locator(".run.reversed")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.locator(".run.intended")).to_be_focused()
    bad.press("Home")
    seen = []
    for _ in range(bad.locator(".step").count()):
        page.keyboard.press("ArrowRight")
        seen.append([cell(bad, name).inner_text() for name in ("cell", "value read", "out")])
    assert seen[0] == ["42", "?", "?"]
    assert seen[-3:] == [["7", "?", "?"], ["7", "7", "?"], ["7", "7", "7"]]
    page.keyboard.press("ArrowLeft")
    expect(bad.locator(".state:visible .stale")).to_contain_text("✗ not 42")
    expect(page.locator(".code.now")).to_contain_text("out = cell")
    expect(cell(page.locator(".run.intended"), "value read")).to_have_text("42")


def test_a_click_goes_to_a_step_and_the_buttons_move_on(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    good = page.locator(".run.intended")
    good.locator(".step.marked rect").first.click(position={"x": 20, "y": 5})
    expect(cell(good, "cell")).to_have_text("42")
    good.get_by_label("step forward").click()
    expect(cell(good, "cell")).to_have_text("7")


def test_both_accesses_the_barrier_and_the_missing_edge_are_named_in_words(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    expect(page.locator(".code.access")).to_contain_text(["out = cell", "cell = 7"])
    for run in page.locator(".run").all():
        expect(run.locator(".band")).to_contain_text("barrier")
        expect(run.locator(".arrow.missing")).to_contain_text("nothing orders them")


def test_the_two_runs_stand_side_by_side_where_there_is_room(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    page.set_viewport_size({"width": 1920, "height": 900})
    source, good, bad = (page.locator(part).bounding_box() for part in (".source", ".intended", ".reversed"))
    assert source["x"] < good["x"] < bad["x"] and good["y"] == bad["y"]
    page.set_viewport_size({"width": 400, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_the_page_follows_the_colour_scheme(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 26)")


def test_a_compiled_kernel_shows_its_own_source(page, show):
    show("check", ROOT / "examples/reverse/launch.toml")
    expect(page.locator("figcaption")).to_contain_text("kernel.cu")
    expect(page.locator(".run.reversed .step.fault").first).to_contain_text("✗ not")


def test_a_hang_is_drawn_as_who_waits_for_whom(page, show):
    show("check", "11-progress", "--set", "size=3")
    expect(page.locator(".waits .node")).to_contain_text(["CTA 0", "arrived", "1 CTA that cannot start"])


def test_a_litmus_test_is_drawn_with_its_cycle(page, show):
    show("litmus", ROOT / "examples/litmus/message.litmus")
    expect(page.locator(".litmus svg")).to_contain_text("read data = 0")


@pytest.mark.parametrize("command", ["check", "test"])
def test_markup_quotes_and_terminal_escapes_stay_text(page, show, command):
    name = "<b>\"it's\" \x1b[31m.sift"
    text = REUSE.replace("cell = 7 }", f'cell = 7 }} // "{HOSTILE}" \x1b[2J')
    show(command, name, files={name: f'{text}case "{HOSTILE}" expect race\n'})
    page.keyboard.press("ArrowRight")
    assert page.evaluate("window.owned") is None
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0
    expect(page.locator("summary")).to_contain_text(f"<b>\"it's\" \\u{{1b}}[31m.sift [{HOSTILE}]")
    expect(page.locator(".code.access").last).to_contain_text(f'"{HOSTILE}" \\u{{1b}}[2J')
    assert "\x1b" not in page.content()


def test_a_buffers_name_stays_text_in_a_timeline(page, show):
    ptx = """.version 8.0
    .target sm_80
    .address_size 64
    .visible .entry last_wins(.param .u64 out) {
        .reg .b32 %thread;
        .reg .b64 %out;
        ld.param.u64 %out, [out];
        mov.u32 %thread, %tid.x;
        st.global.u32 [%out], %thread;
        ret;
    }"""
    launch = """source = "kernel.ptx"
    buffers."<img src=x>" = { dtype = "i32", len = 1 }
    launch = [{ kernel = "last_wins", grid = [1, 1, 1], block = [64, 1, 1], args = ["<img src=x>"] }]
    """
    show("check", "launch.toml", files={"kernel.ptx": ptx, "launch.toml": launch})
    expect(page.locator(".step.marked").first).to_contain_text("<img src=x>[0]")
    assert page.locator("img").count() == 0


def test_a_lesson_keeps_its_answer_until_asked_and_leads_to_its_report(page, tmp_path):
    subprocess.run([WARPSIFT, "learn", "--html", tmp_path], check=True)
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("link", name="Scratch reuse").click()
    expect(page.get_by_text("✓ Right.")).to_be_hidden()
    page.get_by_text("One round is correct").click()
    expect(page.get_by_text("✓ Right.")).to_be_visible()
    page.get_by_text("See the run", exact=True).click()
    expect(cell(page.locator(".run.reversed"), "value read")).to_have_text("43")
    page.get_by_role("link", name="Triton").click()
    expect(page.locator(".run.reversed").first).to_be_visible()

"""The site that `tools/build-site` writes, in Chromium and Firefox. `WARPSIFT_SITE` names it."""

import gzip
import os
import re
import threading
import zlib
from base64 import urlsafe_b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[3]
SITE = Path(os.environ["WARPSIFT_SITE"]).resolve()
SWAP = (ROOT / "playground/examples/swap.sift").read_text()
RACY = SWAP.replace("    barrier cta\n", "")
ENDLESS = "global x: i32\nkernel k grid 64 block 64 { for i in 0..9999999 { atomic_add(x, i) } }"
MARKUP = "</script></pre><script>window.owned=1</script><img src=x onerror='window.owned=1'>&amp;"

# Keeps the last answer as the worker sent it, since a browser respells the HTML that it is given.
KEEP_ANSWER = """window.Worker = class extends Worker {
    constructor(...given) {
        super(...given);
        this.addEventListener("message", ({ data }) => {
            window.answer = data.answer ?? data.failure ?? window.answer;
        });
    }
};"""

expect.set_options(timeout=30_000)


class Host(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site():
    """Its address, which is not at the host's root."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Host, directory=SITE.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}/{SITE.name}/"
    server.shutdown()


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def page(browser, site):
    """A page that must raise no error, and load nothing from elsewhere."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(KEEP_ANSWER)
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda it: it.url.startswith((site, "data:")) or trouble.append(it.url))
    yield page
    page.context.close()
    assert trouble == []


def link(text, file="a.sift", **fields):
    packed = urlsafe_b64encode(zlib.compress(text.encode())).decode().rstrip("=")
    return urlencode({"file": file, **fields, "text": packed})


@pytest.fixture
def play(page, site):
    """Follows a link to the playground, and gives its answer."""

    def play(fragment):
        if "playground.html" in page.url:
            page.evaluate("(it) => { window.answer = null; location.hash = it }", fragment)
        else:
            page.goto(f"{site}playground.html#{fragment}")
        answer = page.wait_for_function("() => window.answer", timeout=120_000).json_value()
        assert isinstance(answer, dict), (fragment, answer)
        return answer

    return play


def status(page):
    return page.get_by_role("status")


def write(page, text):
    page.get_by_label("the program").focus()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def tab_to(page, locator):
    for _ in range(40):
        if locator.evaluate("(it) => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {locator}")


def assert_same_as_command(answer, warpsift, folder, words, files):
    warpsift(*words, "-o", "report.txt", "--html", "report.html", files=files)
    assert answer["text"] == (folder / "report.txt").read_text(), words
    body = (folder / "report.html").read_text().partition("</h1>\n")[2].rpartition("\n</main>")[0]
    assert answer["html"] == body, words


# The module is the same in both browsers, and the other comparisons run in both.
@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_every_built_in_scenario_gives_the_commands_report(page, play, warpsift, tmp_path):
    scenarios = sorted(ROOT.glob("scenarios/*/*.sift"))
    assert len(scenarios) > 40
    for path in scenarios:
        answer, files = play(f"example={path.stem}"), {path.name: path.read_text()}
        assert_same_as_command(answer, warpsift, tmp_path, ["check", path.name], files)
        assert page.locator(".printed").text_content() == answer["text"]


def test_other_languages_and_views_give_the_commands_report(play, warpsift, tmp_path):
    def read(path):
        return (ROOT / path).read_text()

    ptx, llvm = read("playground/examples/swap.ptx"), read("playground/examples/swap.ll")
    lesson = read("scenarios/lessons/05-release-acquire.sift")
    for command, file, text, fields, flags in [
        ("check", "a.ptx", ptx.replace("bar.sync 0;", ""), {"grid": "3"}, ["--grid", "3"]),
        (
            "check",
            "a.ptx",
            ptx,
            {"cooperative": "true", "grid": "2"},
            ["--cooperative", "--grid", "2"],
        ),
        ("check", "a.ll", re.sub("  fence.*", "", llvm), {"strict": "true"}, ["--strict"]),
        ("check", "a.sift", RACY, {"target": "gfx1100"}, ["--target", "gfx1100"]),
        ("barriers", "a.ptx", ptx, {"view": "audit"}, []),
        ("barriers", "a.sift", lesson, {"view": "audit"}, []),
        ("litmus", "a.sift", lesson, {"view": "outcomes"}, []),
        (
            "litmus",
            "a.litmus",
            read("examples/litmus/message.litmus"),
            {"model": "sc"},
            ["--model=sc"],
        ),
    ]:
        answer = play(link(text, file, **fields))
        assert answer["status"] != "Error"
        assert_same_as_command(answer, warpsift, tmp_path, [command, file, *flags], {file: text})
    repair = warpsift("barriers", "a.sift", "--fix", files={"a.sift": RACY})
    assert play(link(RACY, view="repair"))["text"] == repair.stdout


def test_an_address_that_wraps_in_32_bits_is_still_out_of_bounds(play, warpsift, tmp_path):
    for declaration in (
        "global x: i32[64]\nkernel k block 32 {",
        "kernel k block 32 { shared x: i32[64]",
    ):
        for index in (
            "-1",
            "tid - 32",
            "i64(1 << 30) + tid",
            "i64((1 << 30) - 1)",
            "(1 << 29) + 64",
        ):
            text = f"{declaration}\nx[i64(tid) * 0 + ({index})] = 1 }}"
            answer = play(link(text))
            assert "global" not in text or "out-of-bounds" in answer["text"], text
            assert_same_as_command(
                answer, warpsift, tmp_path, ["check", "a.sift"], {"a.sift": text}
            )


def test_by_keyboard_a_barriers_fence_is_taken_away_and_the_link_keeps_it(page, play):
    play("")
    expect(status(page)).to_contain_text("clean under all schedules")
    tab_to(page, page.locator("summary", has_text="Barriers"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("barriers.cta.fences"))
    page.keyboard.press("ArrowDown")
    expect(status(page)).to_contain_text("1 finding")
    tab_to(page, page.get_by_label("the program"))
    page.keyboard.type("// é\n")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_label("the program")).to_be_focused()
    expect(page.locator(".printed")).to_contain_text("swap.sift:11")
    tab_to(page, page.locator(".run.reversed"))
    page.keyboard.press("Home")
    expect(page.locator(".reversed .state:visible")).to_contain_text("before the first step")
    report = page.locator(".printed").text_content()
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#copy")).not_to_have_text("Copy link")
    page.reload()
    expect(page.get_by_label("barriers.cta.fences")).to_have_value("none")
    assert page.locator(".printed").text_content() == report


def test_an_option_picks_its_cases_and_another_example_can_be_left_with_back(page, play):
    play("example=03-scratch-reuse")
    expect(status(page)).to_have_text("2 cases: 1 clean, 1 with findings")
    page.get_by_label("rounds").select_option("1")
    expect(status(page)).to_contain_text("clean under all")
    page.get_by_label("example").select_option("message.litmus")
    expect(status(page)).to_contain_text("Forbidden")
    page.evaluate("history.back()")
    expect(page.get_by_label("rounds")).to_have_value("1")


def test_an_edited_example_can_be_picked_again(page, play):
    play("example=swap")
    expect(page.get_by_label("example")).to_have_value("swap.sift")
    write(page, RACY)
    expect(status(page)).to_contain_text("1 finding")
    expect(page.get_by_label("example")).to_have_value("")


def test_an_outcome_that_is_allowed_does_not_look_clean_and_columns_stay_whole(page, play):
    page.set_viewport_size({"width": 390, "height": 844})
    text = (ROOT / "examples/litmus/message.litmus").read_text()
    play(link(text.replace("release", "relaxed"), "a.litmus"))
    expect(status(page)).to_contain_text("Allowed")
    expect(status(page)).to_have_class("status neutral")
    assert (
        len({round(line.bounding_box()["height"]) for line in page.locator(".cm-line").all()}) == 1
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_error_is_marked_at_its_place_in_highlighted_code(page, play):
    play(link("// é😀\n" + SWAP.replace("out[tid]", "outt[tid]")))
    expect(page.locator(".cm-lintRange-error")).to_have_text("outt")
    expect(page.locator(".report")).to_contain_text("did you mean `out`?")
    expect(page.locator(".tok-keyword")).to_contain_text(["global", "kernel", "barrier"])


def test_a_repair_is_applied_and_the_audit_finds_its_barrier_needed(page, play):
    play(link(RACY))
    page.get_by_label("Repair").check()
    page.get_by_role("button", name="Apply the patch").click()
    expect(status(page)).to_contain_text("clean under all schedules")
    page.get_by_label("Barrier audit").check()
    expect(page.locator(".report .label").first).to_contain_text("needed CTA barrier")


def test_a_long_check_is_stopped_by_its_button_or_by_an_edit(page, play):
    play("")
    write(page, ENDLESS)
    page.get_by_role("button", name="Stop").click()
    expect(status(page)).to_have_text("Stopped, with no verdict.")
    expect(page.locator(".report")).to_be_empty()
    page.get_by_role("button", name="Check again").click()
    expect(status(page)).to_contain_text("Checking")
    write(page, RACY)
    expect(status(page)).to_contain_text("1 finding")


def test_markup_in_a_link_stays_text(page, play):
    text = f'{RACY.replace("^ 32]", f"^ 32] // {MARKUP}")}case "{MARKUP}"\n'
    for fragment in [
        link(text, f"{MARKUP}.sift"),
        link(text, f"{MARKUP}.sift", view="repair"),
        link(MARKUP, "a.litmus"),
        link(SWAP, target=MARKUP),
        link(SWAP, **{f"set.{MARKUP}": MARKUP}),
    ]:
        play(fragment)
        expect(page.locator(".report")).to_contain_text("<img src=x")
        assert page.locator("img[src=x], .report script, #controls script").count() == 0
    assert page.evaluate("window.owned") is None


def test_a_link_that_cannot_be_read_says_so_and_gives_no_verdict(page, play):
    for fragment in (link(SWAP)[:-9], "example=%3Cb%3Enone", link(" " * (5 << 20)), "file=a.sift"):
        play(link(SWAP, seed=len(fragment)))
        page.evaluate("(it) => { location.hash = it }", fragment)
        expect(status(page)).to_contain_text("This link cannot be read")
        expect(page.locator(".report")).to_be_empty()


def test_every_exercise_is_solved_in_its_page_and_progress_is_kept(page, site):
    repairs = sorted(ROOT.glob("scenarios/lessons/*.repair"))
    for path in repairs:
        page.goto(f"{site}{path.stem}.html")
        expect(status(page)).to_contain_text("Not solved")
        expect(page.locator("#exercise .finding").first).to_be_visible()
        write(page, re.sub(r"(?m)^-.*\n|^\+", "", path.read_text()))
        expect(status(page)).to_have_text("Solved.")
    page.reload()
    expect(status(page)).to_have_text("Solved.")
    page.get_by_role("button", name="Start again").click()
    expect(status(page)).to_contain_text("Not solved")
    page.get_by_role("link", name="All lessons").click()
    expect(page.get_by_text("✓ solved")).to_have_count(len(repairs))


def test_on_a_phone_a_report_and_the_guide_open_in_the_playground(page, site, assert_readable):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{site}03-scratch-reuse.html")
    expect(status(page)).to_contain_text("Not solved")
    assert_readable(page)
    for name in ("triton-11731", "docs-scenarios"):
        page.goto(f"{site}{name}.html")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.get_by_role("link", name="Open in the playground").first.click()
        expect(status(page)).to_contain_text("with findings")
        page.locator("summary", has_text="Limits").click()
        assert_readable(page)


def test_every_link_leads_somewhere_and_every_report_to_the_playground():
    pages = {path.name: path.read_text() for path in SITE.glob("*.html")}
    for name, text in pages.items():
        for file, anchor in re.findall(
            r'<\w[^<>]* (?:href|src)="(?!https:|data:)([^"#]*)#?([^"]*)"', text
        ):
            assert (SITE / (file or name)).is_file(), (name, file)
            if anchor and file != "playground.html":
                assert f'id="{anchor}"' in pages[file or name], (name, file, anchor)
    for report in ROOT.glob("scenarios/reports/*.sift"):
        assert f'"playground.html#example={report.stem}"' in pages[f"{report.stem}.html"]
    titles = [re.search("<title>(.*)</title>", text)[1] for text in pages.values()]
    assert len(set(titles)) == len(titles)


def test_the_playground_is_under_two_megabytes_compressed():
    assets = [path for path in SITE.glob("assets/*") if path.suffix not in (".png", ".svg", ".txt")]
    files = [SITE / "playground.html", *assets]
    assert SITE / "assets/warpsift.wasm.xz" in files
    assert sum(len(gzip.compress(path.read_bytes(), 6)) for path in files) < 2_000_000

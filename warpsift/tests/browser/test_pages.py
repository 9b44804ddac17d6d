"""The pages that `--html` writes, in Chromium."""

import itertools
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[3]
REUSE = (ROOT / "warpsift/tests/teaching/reuse.sift").read_text()

HOSTILE = "</script></svg><script>window.owned=1</script><img src=x onerror='window.owned=1'>&amp;"


@pytest.fixture
def page(chromium):
    """A page that must raise no error and fetch nothing. Its escaping has no policy to hide behind."""
    page = chromium.new_page(bypass_csp=True, offline=True, viewport={"width": 1440, "height": 900})
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def show(page, warpsift, tmp_path):
    def show(*words, files=None):
        warpsift(*words, "--html", "page.html", files=files)
        page.goto((tmp_path / "page.html").as_uri())

    return show


def cell(run, name):
    return run.locator(".state:visible .cell", has_text=name).locator("b")


def test_stepping_by_key_shows_memory_change_and_the_wrong_value_arrive(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    bad = page.locator(".run.reversed")
    for _ in ("the case", "its kind", "its first run"):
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
    source, good, bad = (
        page.locator(part).bounding_box() for part in (".source", ".intended", ".reversed")
    )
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
    expect(page.locator(".waits .node")).to_contain_text(
        ["CTA 0", "arrived", "1 CTA that cannot start"]
    )


def test_a_litmus_test_is_drawn_with_its_cycle(page, show):
    show("litmus", ROOT / "examples/litmus/message.litmus")
    expect(page.locator(".litmus svg")).to_contain_text("read data = 0")


@pytest.mark.parametrize("command", ["check", "test"])
def test_markup_quotes_and_terminal_escapes_stay_text(page, show, command):
    name = '<b>"it\'s" \x1b[31m.sift'
    text = REUSE.replace("cell = 7 }", f'cell = 7 }} // "{HOSTILE}" \x1b[2J')
    show(command, name, files={name: f'{text}case "{HOSTILE}" expect race\n'})
    page.keyboard.press("ArrowRight")
    assert page.evaluate("window.owned") is None
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0
    expect(page.locator(".case > summary")).to_contain_text(
        f'<b>"it\'s" \\u{{1b}}[31m.sift [{HOSTILE}]'
    )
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


def test_a_lesson_keeps_its_answer_until_asked_and_leads_to_its_report(page, warpsift, tmp_path):
    warpsift("learn", "--html", ".")
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("link", name="Scratch reuse").click()
    expect(page.get_by_text("✓ Right.")).to_be_hidden()
    page.get_by_text("One round is correct").click()
    expect(page.get_by_text("✓ Right.")).to_be_visible()
    page.get_by_text("See the run", exact=True).click()
    expect(cell(page.locator(".run.reversed"), "value read")).to_have_text("43")
    page.get_by_role("link", name="Triton").click()
    expect(page.locator(".run.reversed").first).to_be_visible()
    page.get_by_role("link", name="Lesson 3").click()
    page.get_by_role("link", name="get warpsift").click()
    expect(page.get_by_text("cargo install")).to_be_in_viewport()
    example = page.locator("#scenarios ~ pre").inner_text()
    checked = warpsift("check", "swap.sift", files={"swap.sift": example})
    assert checked.stdout.endswith("2 cases: 1 clean, 1 with findings\n")


def test_a_failed_test_is_red_and_open_under_a_total(page, show):
    lesson = (ROOT / "scenarios/lessons/03-scratch-reuse.sift").read_text()
    show("test", "a.sift", files={"a.sift": lesson.replace("expect clean", "expect race")})
    expect(page.locator(".totals")).to_contain_text("2 cases: ✗ 1 failed ✓ 1 passed")
    failed, passed = page.locator(".case").all()
    expect(failed.locator(".sign.bad")).to_have_text("✗")
    expect(failed.locator(".places").first).to_be_visible()
    expect(passed.locator(".sign.good")).to_have_text("✓")
    expect(passed.locator(".finding")).to_be_hidden()
    assert page.locator(".totals").bounding_box()["y"] < failed.bounding_box()["y"]
    expect(page).to_have_title("a.sift – warpsift test")


def test_cases_have_kinds_and_totals_that_filter_them(page, show):
    endless = "global x: i32\nkernel k block 1 { for i in 0..1000000 { x = i } }"
    show("check", "03-scratch-reuse", "11-progress", "long.sift", "--step-limit=9999",
         files={"long.sift": endless})  # fmt: skip
    shown = page.locator(".case:visible > summary")
    expect(shown.locator(".sign")).to_have_text(["✓", "✗", "✓", "✗", "?"])
    page.get_by_role("button", name="deadlock: 1").click()
    expect(shown).to_contain_text(["size=3"])
    page.get_by_role("button", name="2 clean").click()
    expect(shown).to_have_count(2)
    page.get_by_role("searchbox").fill("ROUNDS")
    expect(shown).to_have_count(1)


def test_arrows_drive_the_run_just_opened_and_stop_at_its_ends(page, show):
    show("check", "05-release-acquire")
    first, second = (page.locator(".case").nth(index) for index in (0, 1))
    before = first.locator(".reversed .state:visible").inner_text()
    second.locator("summary").click()
    count = second.locator(".reversed .state:visible .count").first
    steps = second.locator(".reversed .step").count()
    page.keyboard.press("ArrowRight")
    expect(count).to_have_text(f"{steps}/{steps}")
    page.keyboard.press("ArrowLeft")
    expect(count).to_have_text(f"{steps - 1}/{steps}")
    assert first.locator(".reversed .state:visible").inner_text() == before


def test_a_finding_links_to_what_its_kind_means(page, show):
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    page.get_by_role("link", name="race").click()
    expect(page.locator("#about-race pre")).to_be_in_viewport()


def test_an_audit_opens_with_what_holds_over_all_cases_and_shows_no_fault(page, show):
    lesson = (ROOT / "scenarios/lessons/03-scratch-reuse.sift").read_text()
    fixed = lesson.replace("= scratch\n", "= scratch\n        barrier cta\n")
    show("barriers", "a.sift", files={"a.sift": fixed})
    expect(page.locator(".places").first).to_contain_text("Over the 2 clean cases: 2 needed")
    page.locator(".case > summary").first.click()
    expect(
        page.get_by_text("redundant CTA barrier here, but needed in another case")
    ).to_be_visible()
    expect(page.locator(".kind:visible")).to_have_count(0)


def test_a_litmus_page_gives_a_plain_verdict(page, show):
    text = (ROOT / "examples/litmus/message.litmus").read_text()
    show("litmus", "a.litmus", files={"a.litmus": text})
    expect(page.locator(".verdict")).to_contain_text("Forbidden under ptx")
    expect(page.locator("main")).not_to_contain_text("Allowed")
    show("litmus", "a.litmus", files={"a.litmus": text.replace("release", "relaxed")})
    expect(page.locator(".verdict")).to_contain_text("Allowed under ptx")


def test_no_two_arrows_of_a_wait_graph_run_together(page, show):
    show("check", "flash-attention-2761", "triton-10035", "flashinfer-3615", "11-progress")
    graphs = page.locator(".waits").all()
    assert len(graphs) >= 4
    for graph in graphs:
        expect(graph.locator(".legend")).to_contain_text("solid arrow")
        arrows = [
            [tuple(map(int, point.split(","))) for point in line.get_attribute("points").split()]
            for line in graph.locator("polyline").all()
        ]
        for one, other in itertools.combinations(arrows, 2):
            own, others = (sorted({y for _, y in arrow}) for arrow in (one, other))
            assert not set(own) & set(others)
            assert one[1][0] != other[1][0] or own[-1] < others[0] or others[-1] < own[0]


@pytest.mark.parametrize(
    "words",
    [
        ("check", "triton-11401", "sglang-39124", "deepep-642", "flash-attention-2761"),
        ("litmus", ROOT / "examples/litmus/message.litmus"),
    ],
    ids=["check", "litmus"],
)
def test_drawings_can_be_read_at_any_width(page, show, assert_readable, words):
    show(*words)
    page.evaluate("document.querySelectorAll('.case').forEach((it) => (it.open = true))")
    for width in (390, 768, 1280, 1920):
        page.set_viewport_size({"width": width, "height": 844})
        assert_readable(page)
        # Each run is there once, whole: as a chart or as a list.
        assert page.evaluate("""() => [...document.querySelectorAll(".run")].every((run) => {
            const shown = [...run.querySelectorAll(".chart, .items")].filter((it) => it.clientHeight);
            const [{ scrollWidth, scrollHeight, clientWidth, clientHeight }] = shown;
            return shown.length === 1 && scrollWidth <= clientWidth + 1 && scrollHeight <= clientHeight + 1;
        })""")


def test_on_a_phone_both_accesses_are_in_view_with_their_threads_and_lines(page, show):
    page.set_viewport_size({"width": 390, "height": 844})
    show("check", "reuse.sift", files={"reuse.sift": REUSE})
    page.locator(".reversed").evaluate("(run) => run.scrollIntoView()")
    accesses = page.locator(".reversed .item.access")
    expect(accesses).to_contain_text(["cell = 7", "out = cell"])
    for access in accesses.all():
        expect(access).to_be_in_viewport(ratio=0.99)
        expect(access).to_contain_text("thread")

"""Times each lesson's exercise in a browser, from a key press to the frame with its answer."""

import argparse
import re
import shutil
import statistics
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

KEYS = 10
# Gives the milliseconds from the next key to the frame after the report has been filled.
TIMER = """() => {
    const report = document.querySelector(".report");
    window.lap = new Promise((resolve) => addEventListener("keydown", ({ timeStamp }) => {
        const observer = new MutationObserver(() => {
            if (report.getAttribute("aria-busy") === "true") return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
        });
        observer.observe(report, { attributeFilter: ["aria-busy"] });
    }, { once: true, capture: true }));
}"""


def laps(page: Page) -> list[float]:
    page.locator(".report[aria-busy=false]").wait_for(state="attached")
    page.keyboard.press("Control+End")
    times = []
    for _ in range(KEYS):
        page.evaluate(TIMER)
        page.keyboard.press("Space")
        times.append(page.evaluate("window.lap"))
    return times


def main(address: str, program: str) -> None:
    every: list[float] = []
    with sync_playwright() as playwright:
        path = shutil.which(program)
        if "firefox" in program:
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            browser = playwright.chromium.launch(executable_path=path)
        page = browser.new_page()
        print("lesson: median and most in ms, as given and then solved")
        for repair in sorted(Path(__file__).parents[1].glob("scenarios/lessons/*.repair")):
            page.goto(f"{address.rstrip('/')}/{repair.stem}.html")
            page.get_by_label("the program").focus()
            given = laps(page)
            page.keyboard.press("Control+a")
            page.keyboard.insert_text(re.sub(r"(?m)^-.*\n|^\+", "", repair.read_text()))
            page.get_by_text("Solved.", exact=True).wait_for()
            solved = laps(page)
            cells = (f"{statistics.median(it):5.0f}{max(it):5.0f}" for it in (given, solved))
            print(f"{repair.stem:24}", *cells)
            every += given + solved
    late = sum(lap > 100 for lap in every)
    median = statistics.median(every)
    print(f"{len(every)} keys: median {median:.0f}, most {max(every):.0f}, {late} over 100 ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="where the site is served")
    parser.add_argument("program", nargs="?", default="chromium", help="chromium or firefox-esr")
    main(**vars(parser.parse_args()))

"""Every link between pages leads to a file, and to a heading if it names one."""

import os
import re
from collections import Counter

import pytest
from manual import PAGES, ROOT, SPAN, prose

LINK = re.compile(r"\]\(([^)\s]+)\)")


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        anchor = re.sub(r"[^\w\- ]", "", LINK.sub("", heading).lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def is_broken(link, page):
    file, _, anchor = link.partition("#")
    target = os.path.join(os.path.dirname(page), file) if file else page
    return not (ROOT / target).exists() or (anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "editors/README.md"])
def test_the_links_lead_somewhere(page):
    links = [it for it in LINK.findall(SPAN.sub("", prose(page))) if "://" not in it]
    assert [link for link in links if is_broken(link, page)] == []

"""The manual's links lead somewhere, and the README leads to every page."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [README, *DOCS, *sorted(ROOT.glob("examples/*/README.md"))]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inlines_of(page):
    return [child for token in tokens_of(page) for child in token.children or ()]


def links_of(page):
    """Yield each relative link or image as written, with the file and the anchor that it names."""
    for token in inlines_of(page):
        if link := token.attrGet("href") or token.attrGet("src"):
            url = urlsplit(link)
            if not url.scheme and not url.netloc:
                file = (page.parent / unquote(url.path)).resolve() if url.path else page
                yield link, file, unquote(url.fragment)


def anchors_of(page):
    """Yield the anchors that GitHub gives a page's headings."""
    tokens, seen = tokens_of(page), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def broken_links(page):
    return [
        link
        for link, file, anchor in links_of(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors_of(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    assert set(DOCS) - {file for _, file, _ in links_of(README)} == set()


def test_the_files_that_the_architecture_names_exist():
    package = ROOT / "src/vecsched"
    folders = [ROOT, package, package / "_engine", package / "service"]
    code = [
        token.content for token in inlines_of(ROOT / "docs/architecture.md") if token.type == "code_inline"
    ]
    paths = [text for text in code if re.fullmatch(r"[\w/]+(/|\.(py|pyx|pxi|pxd|pyi|toml))", text)]
    assert paths
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_a_missing_file_image_or_anchor_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# Why, and `what_for`\n# Twice\n# Twice\n```\n# Code\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# Here\n\n[a](#here) [b](other.md#why-and-what_for) [c](other.md#twice-1) [d](https://example.org)\n\n"
        "| Cell |\n|---|\n| [e](gone.md) |\n\n![f](gone.png) [g](#there) [h](other.md#code)\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#there", "other.md#code"]

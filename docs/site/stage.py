"""Copies the manual to a folder from which Zensical builds the site: `python stage.py REPOSITORY FOLDER`.

The manual is written to be read in a clone, so it links to files outside `docs/`, which a site generator
cannot follow. The copy keeps the repository's layout, with the README as the home page, and has a page for
each source file or folder that is linked to.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from ruamel.yaml import YAML

MARKDOWN = MarkdownIt().enable("table")


def relative_links(tokens: list[Token], attribute: str) -> Iterator[str]:
    """Yield the path in each relative link (`href`) or image (`src`), as it is written."""
    for token in tokens:
        for child in token.children or ():
            url = urlsplit(str(child.attrGet(attribute) or ""))
            if url.path and not url.scheme and not url.netloc:
                yield url.path


def navigation(readme: str) -> list[dict[str, object]]:
    """Make a section from each row of the README's last table, so that the pages are listed only there."""
    tokens = MARKDOWN.parse(readme)
    start = max(index for index, token in enumerate(tokens) if token.type == "tbody_open")
    cells = [token for token in tokens[start:] if token.type == "inline" and token.level > 1]
    sections: list[dict[str, object]] = [{"Home": "README.md"}]
    listed: set[str] = set()
    for title, links in zip(cells[::2], cells[1::2], strict=True):
        pages = [path for path in dict.fromkeys(relative_links([links], "href")) if path not in listed]
        listed.update(pages)
        sections.append({title.content: pages})
    return sections


def listing(source: Path, root: Path) -> str:
    """Return a page that shows a source file or a folder. It stays out of the search."""
    if source.is_dir():
        names = sorted(each.name for each in source.iterdir() if each.is_file() and each.name[0] != ".")
        body = "\n".join(f"- [`{name}`]({source.name}/{name})" for name in names)
    else:
        body = f"``````{source.suffix[1:]}\n{source.read_text(encoding='utf-8').rstrip()}\n``````"
    return f"---\nsearch: {{exclude: true}}\n---\n\n# `{source.relative_to(root)}`\n\n{body}\n"


def without_escaped_pipes(text: str, tokens: list[Token]) -> str:
    """Unescape the pipes in tables' code. GitHub needs the backslash, and Python-Markdown would show it."""
    lines = text.split("\n")
    for row in (token.map[0] for token in tokens if token.type == "tr_open" and token.map):
        lines[row] = re.sub(r"`[^`]+`", lambda code: code[0].replace("\\|", "|"), lines[row])
    return "\n".join(lines)


def stage(root: Path, pages: Path) -> list[str]:
    """Copy the manual and all that it links to. Return a message for each link to a missing file."""
    unread = [root / "README.md", *root.glob("docs/**/*.md")]
    seen, broken = set(unread), []
    while unread:
        source = unread.pop()
        is_page = source.suffix == ".md"
        text = source.read_text(encoding="utf-8") if is_page else listing(source, root)
        tokens = MARKDOWN.parse(text)
        text = without_escaped_pipes(text, tokens)
        for attribute in ("href", "src"):
            for link in set(relative_links(tokens, attribute)):
                target = Path(os.path.normpath(source.parent / unquote(link)))
                if not target.exists() or root not in target.parents:
                    broken.append(f"{source.relative_to(root)}: the repository has no {link}")
                    continue
                if attribute == "src":
                    shutil.copy(target, with_folder(pages / target.relative_to(root)))
                    continue
                if target.suffix != ".md":
                    text = re.sub(rf"(\]\({re.escape(link.rstrip('/'))})/?(?=[)# ])", r"\1.md", text)
                if target not in seen:
                    seen.add(target)
                    unread.append(target)
        name = f"{source.relative_to(root)}{'' if is_page else '.md'}"
        with_folder(pages / name).write_text(text, encoding="utf-8")
    return broken


def with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def main(root: Path, folder: Path) -> None:
    if broken := stage(root, folder / "pages"):
        sys.exit("\n".join(sorted(broken)))
    yaml = YAML()
    config = yaml.load(Path(__file__).with_name("config.yml"))
    config["nav"] = navigation((root / "README.md").read_text(encoding="utf-8"))
    yaml.dump(config, folder / "mkdocs.yml")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))

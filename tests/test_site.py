"""What `make docs` is built from: the staged pages, and docstrings for every public name."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/api/*.md")))
PUBLIC = [
    "vecsched",
    *(f"vecsched.{name}" for name in ("sim", "client", "demand", "testing", "kernels")),
    *(folder.parent.name for folder in sorted(ROOT.glob("plugins/*/__init__.py"))),
]


def stage(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, ROOT / "docs/site/stage.py", folder, folder / "out"]
    return subprocess.run(command, capture_output=True, text=True)


def test_linked_sources_get_pages_and_the_readme_gives_the_navigation(tmp_path):
    files = {
        "README.md": "| To | Read |\n|---|---|\n"
        "| Start | [A](docs/a.md) |\n| Go on | [A](docs/a.md#x), [B](docs/b.md) |",
        "docs/a.md": "[A folder](../examples/one/) ![A picture](a.svg)",
        "docs/a.svg": "<svg/>",
        "docs/b.md": "| B |\n|---|\n| `a\\|b` \\| c |\n\n`d\\|e`",
        "examples/one/run.sh": "echo '[not a link](gone.md)'",
        "examples/unlinked.py": "",
    }
    done = stage(tmp_path, files)
    assert done.returncode == 0, done.stderr
    pages = tmp_path / "out/pages"
    staged = {str(path.relative_to(pages)): path.read_text() for path in pages.rglob("*.*")}
    assert set(staged) == {*list(files)[:4], "examples/one.md", "examples/one/run.sh.md"}
    assert staged["docs/a.md"] == "[A folder](../examples/one.md) ![A picture](a.svg)"
    assert staged["docs/b.md"] == "| B |\n|---|\n| `a|b` \\| c |\n\n`d\\|e`"
    assert "(one/run.sh.md)" in staged["examples/one.md"]
    assert files["examples/one/run.sh"] in staged["examples/one/run.sh.md"]
    navigation = YAML().load(tmp_path / "out/mkdocs.yml")["nav"]
    assert navigation == [{"Home": "README.md"}, {"Start": ["docs/a.md"]}, {"Go on": ["docs/b.md"]}]


def test_a_link_to_a_missing_file_or_out_of_the_repository_is_refused(tmp_path):
    done = stage(tmp_path, {"README.md": "[a](deploy/gone.yaml) ![b](gone.png) [c](..)"})
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        f"README.md: the repository has no {link}" for link in ("..", "deploy/gone.yaml", "gone.png")
    ]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_module_is_in_the_reference_and_has_docstrings(name):
    assert name in re.findall(r"^::: (\S+)$", REFERENCE, re.MULTILINE)
    module = importlib.import_module(name)
    things = {each: getattr(module, each) for each in module.__all__}
    for owner, cls in list(things.items()):
        for each, member in vars(cls).items() if inspect.isclass(cls) else ():
            if not each.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                things[f"{owner}.{each}"] = member
    assert [each for each, thing in things.items() if not thing.__doc__] == []

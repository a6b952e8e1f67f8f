"""Runs the code in the manual and the examples, as a reader would.

Each page gets a process of its own (this file, as a script), so that a page which sets up logging
cannot change another test.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
# tests/kube runs this one, as it needs a cluster.
KUBERNETES_PAGE = ROOT / "docs/kubernetes.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {KUBERNETES_PAGE})]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))

# Stands in for the installed script, so that commands use the same copy of vecsched as the tests.
ENTRY_POINT = "import sys; from vecsched.cli import main; sys.argv[0] = 'vecsched'; sys.exit(main())"
COMMAND = re.compile(r"^\$ ((?:vecsched|export)\b(?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


@dataclass
class Block:
    language: str
    title: str | None
    line: int
    text: str
    output: str | None = None


def blocks_of(page):
    """Return a page's fenced blocks. A text block directly after a Python one becomes its `output`."""
    blocks, previous = [], None
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type != "fence":
            previous = None
            continue
        title = re.search(r'title="([^"]+)"', token.info)
        block = Block(
            token.info.strip().partition(" ")[0], title and title[1], token.map[0] + 1, token.content
        )
        if previous and previous.language == "python" and block.language == "text" and not title:
            previous.output = block.text
        blocks.append(previous := block)
    return blocks


def write_file(block, folder):
    path = folder / block.title
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(block.text, encoding="utf-8")


def lines_of(text):
    """Tables pad their rows with spaces that editors strip, so line ends are not compared."""
    return [line.rstrip() for line in text.rstrip().splitlines()]


def run_python(page, block, namespace):
    # The padding makes a traceback give the page's own line numbers.
    code = compile("\n" * block.line + block.text, str(page), "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    if block.output is not None and lines_of(printed.getvalue()) != lines_of(block.output):
        sys.exit(
            f"{page}:{block.line}: the page shows\n{block.output}but the code printed\n{printed.getvalue()}"
        )


def start_in_background(command, running):
    """Start a server or a worker, and return once it is ready. A server takes a free port."""
    words = shlex.split(command)[1:-1]
    words += ["--port", "0"] if words[0] == "serve" and "--port" not in words else []
    signs = ('"serving"',) if words[0] == "gateway" else ('"leading"', '"joined"', "#token=")
    process = subprocess.Popen(
        [sys.executable, "-c", ENTRY_POINT, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    running.enter_context(process)
    running.callback(process.terminate if words[0] == "demo" else process.kill)
    if not any(word in line for line in process.stdout for word in signs):
        sys.exit(f"`{command}` did not start")


def run_console(page, block, running):
    """Run the vecsched commands. One may fail only if the page shows exactly what it then prints."""
    define = f'vecsched() {{ {shlex.join([sys.executable, "-c", ENTRY_POINT])} "$@"; }}'
    for command, shown in COMMAND.findall(block.text):
        if command.startswith("export "):
            name, _, value = command.removeprefix("export ").partition("=")
            os.environ[name] = subprocess.check_output(f'printf %s "{value}"', shell=True, text=True)
            continue
        if command.endswith(" &"):
            start_in_background(command, running)
            continue
        done = subprocess.run(f"{define}\n{command}", shell=True, capture_output=True, encoding="utf-8")
        printed = done.stdout + done.stderr
        if done.returncode and not (shown.strip() and lines_of(printed) == lines_of(shown)):
            sys.exit(f"{page}:{block.line}: `{command}` exited with {done.returncode}\n{printed}")


def with_free_ports(blocks):
    """Replace each port that a command listens on, wherever the page has it, with one that is free."""
    named = {port for block in blocks for port in re.findall(r"--port (\d+)", block.text)}
    with contextlib.ExitStack() as held:
        sockets = {port: held.enter_context(socket.create_server(("127.0.0.1", 0))) for port in named}
        free = {port: str(each.getsockname()[1]) for port, each in sockets.items()}
    for block in blocks:
        block.text = re.sub(r"\b\d+\b", lambda number: free.get(number[0], number[0]), block.text)
    return blocks


def run_page(page, running):
    namespace = {"__name__": "__main__"}
    sys.path.insert(0, os.getcwd())
    for block in with_free_ports(blocks_of(page)):
        if block.title:
            write_file(block, Path.cwd())
        if block.language == "python":
            run_python(page, block, namespace)
        elif block.language == "console":
            run_console(page, block, running)


def python_in(folder, *args):
    if (ROOT / "examples").is_dir():
        shutil.copytree(ROOT / "examples", folder / "examples")
    # No page may reach the reader's own server.
    env = {name: value for name, value in os.environ.items() if not name.startswith("VECSCHED_")}
    return subprocess.run(
        [sys.executable, "-W", "error", *args],
        env={**env, "XDG_STATE_HOME": str(folder / "state")},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )


@pytest.mark.parametrize("path", PAGES + EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_page_or_example_runs(path, tmp_path):
    done = python_in(tmp_path, *([__file__, path] if path in PAGES else [path]))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1)\n```\n\n```text\n2\n```\n", "page.md:1: the page shows\n2\n"),
        ("Words.\n\n```python\nx = 1\nx / 0\n```\n", 'page.md", line 5'),
        ("```console\n$ vecsched no-such-command\n```\n", "`vecsched no-such-command` exited with"),
    ],
    ids=["wrong output", "exception", "failing command"],
)
def test_a_wrong_page_fails_at_its_line(text, complaint, tmp_path):
    (tmp_path / "page.md").write_text(text)
    done = python_in(tmp_path, __file__, "page.md")
    assert done.returncode == 1
    assert complaint in done.stderr


def test_blocks_of_a_page_share_names_and_files(tmp_path):
    (tmp_path / "page.md").write_text(
        '```yaml title="in.yaml"\na: 1\n```\n'
        "```python\nfrom pathlib import Path\ntext = Path('in.yaml').read_text()\n```\n"
        "Words part this block from the code.\n```text\nnot its output\n```\n"
        "```python\nPath('out').write_text(text)\n```\n"
    )
    done = python_in(tmp_path, __file__, "page.md")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out").read_text() == "a: 1\n"


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        run_page(Path(sys.argv[1]), stack)

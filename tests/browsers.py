"""The browser that tests drive."""

import contextlib
import os
import shutil

import pytest


@contextlib.contextmanager
def launched():
    """The system's Chromium, which cannot start with a sanitizer preloaded."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, env=environment)

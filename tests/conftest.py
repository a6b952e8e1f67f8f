"""What every test shares: reference data, a browser, Hypothesis settings, and the rules of special runs."""

import importlib
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from browsers import launched

ROOT = Path(__file__).resolve().parents[1]

# No test may fail because the machine is busy.
settings.register_profile(
    "untimed", deadline=None, print_blob=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("untimed")


@pytest.fixture(scope="session")
def shared():
    """The folder of real job logs and reference results, which sits beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the job logs and reference results in ../shared")
    return folder


@pytest.fixture
def chromium():
    with launched() as browser:
        yield browser


def pytest_configure():
    """A shell's background job ignores SIGINT, and would pass that on to commands that tests interrupt."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, frame: None)  # a handler is not inherited


def pytest_sessionstart():
    """Stop a sanitizer run that would test the ordinary binary. Each xdist worker checks its own."""
    if os.environ.get("VECSCHED_SANITIZE") != "1":
        return
    for module in "vecsched._core", "vecsched._engine.cold":
        binary = Path(importlib.import_module(module).__file__)
        code = binary.read_bytes()
        if b"__asan_init" not in code or b"__ubsan_handle" not in code:
            raise pytest.UsageError(f"{binary} was built without the sanitizers. Run `make sanitize`.")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    """Change the report where it is made, so that the failure also travels from an xdist worker."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI", "").lower() == "true":
        path, line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{path}:{line}: no test may be skipped when CI=true. {reason}"
    return report

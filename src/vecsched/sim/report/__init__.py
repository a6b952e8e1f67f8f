"""The scheduling review: replays of one trace, compared on one HTML page that needs no network."""

from vecsched.sim.report.page import write_report
from vecsched.sim.report.review import Review, review

__all__ = ["Review", "review", "write_report"]

"""The worker's types for its messages agree with the structs by which the service validates them."""

import msgspec
import pytest

from vecsched.service.api import bodies
from vecsched.service.storage import rows
from vecsched.service.workers import reports
from vecsched.worker import protocol

STRUCTS = (
    bodies.Join,
    bodies.Heartbeat,
    bodies.Reports,
    bodies.Resize,
    reports.Report,
    reports.Output,
    rows.ClusterReport,
    rows.NodeSet,
)


@pytest.mark.parametrize("struct", STRUCTS, ids=lambda struct: struct.__name__)
def test_both_sides_have_the_same_keys(struct):
    # `Link` adds the epoch to each request.
    accepted = {field.encode_name for field in msgspec.structs.fields(struct)} - {"epoch"}
    assert set(getattr(protocol, struct.__name__).__annotations__) == accepted

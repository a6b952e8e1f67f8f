"""The two lists of Kubernetes namespaces that a queue has."""

import pytest

from vecsched import InvalidInput, Queue
from vecsched.config import all_fields, from_plain, to_plain
from vecsched.model.queue_parsers import namespaces_on

pytestmark = pytest.mark.parametrize("field", ["admit_from", "namespaces"])


def test_the_plain_form_has_a_list_only_where_it_is_set(field):
    queue = Queue("q", **{field: ["ml", "east/vision", "ml"]})
    assert to_plain(queue)[field] == ["ml", "east/vision"]
    assert from_plain(Queue, to_plain(queue)) == queue
    assert Queue("q", **{field: []}) == Queue("q")
    assert field not in to_plain(Queue("q")) and all_fields(Queue("q"))[field] is None


def test_an_entry_with_a_cluster_counts_only_there(field):
    listed = getattr(Queue("q", **{field: ["ml", "east/vision", "us/west/speech"]}), field)
    assert [namespaces_on(cluster, listed) for cluster in ("east", "us/west", "west")] == [
        ["ml", "vision"],
        ["ml", "speech"],
        ["ml"],
    ]


@pytest.mark.parametrize("name", ["ML", "*", "east/", "/ml", "a_b", "a" * 64])
def test_what_is_not_a_namespace_is_refused(field, name):
    with pytest.raises(InvalidInput, match=f"in {field} is not a namespace"):
        Queue("q", **{field: ["ml", name]})

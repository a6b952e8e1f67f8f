"""What a worker sends of its reports and output, and in which order."""

import asyncio
import random

import pytest

from vecsched.service.workers.output_gate import BYTES_A_PASS, OutputGate
from vecsched.service.workers.reports import Output, Report
from vecsched.worker import outbox as outbox_module
from vecsched.worker.outbox import Outbox


def outbox_of(**sizes):
    outbox = Outbox()
    for key, size in sizes.items():
        outbox.open(key)
        outbox.output(key, 0, "x" * size)
    return outbox


def send_reports(outbox):
    outbox.acknowledge(batch := outbox.take_reports(100))
    return [report["key"] for report in batch.reports]


def send_output(outbox, most_bytes):
    outbox.acknowledge(batch := outbox.take_output(most_bytes))
    return batch.ends


def test_an_end_brings_a_little_output_and_overtakes_much():
    outbox = outbox_of(loud=5000, quiet=5)
    outbox.ended("loud", "succeeded"), outbox.ended("quiet", "succeeded")
    batch = outbox.take_reports(100)
    assert [(each["key"], each["offset"]) for each in batch.reports] == [("loud", 5000), ("quiet", 5)]
    assert batch.output == [{"key": "quiet", "pod": 0, "offset": 0, "text": "xxxxx"}]

    outbox.acknowledge(batch), outbox.close("loud"), outbox.close("quiet")
    assert send_output(outbox, 10_000) == {"loud": 5000}
    assert not outbox.has_output.is_set() and not outbox.has_reports.is_set()


def test_parts_share_a_request_of_output_equally():
    assert send_output(outbox_of(a=10**6, b=10**5, c=1000), 9000) == {"a": 4000, "b": 4000, "c": 1000}


def test_ends_wait_while_the_backlog_is_full_and_a_replicas_follows_its_actions(monkeypatch):
    monkeypatch.setattr(outbox_module, "BACKLOG_BYTES", 8000)
    outbox = outbox_of(first=5000, replica=0, quiet=5)
    outbox.open("action", in_replica="replica")
    outbox.output("action", 0, "x" * 5000)
    for key in ("first", "replica", "action", "quiet"):
        outbox.ended(key, "failed")
    assert send_reports(outbox) == ["first", "quiet"]
    assert send_reports(outbox) == [] and not outbox.has_reports.is_set()

    send_output(outbox, 2000)
    assert outbox.has_reports.is_set() and send_reports(outbox) == ["action", "replica"]


def test_a_part_is_committed_only_with_its_output():
    async def check():
        outbox = outbox_of(a=5000)
        outbox.ending("a", "succeeded", 0, None)
        committed = asyncio.create_task(outbox.committed("a"))
        for step in (lambda: send_reports(outbox), lambda: send_output(outbox, 4000)):
            step()
            await asyncio.sleep(0), await asyncio.sleep(0)
            assert not committed.done()
        send_output(outbox, 4000)
        await committed

    asyncio.run(check())


@pytest.mark.parametrize("seed", range(5))
def test_output_is_cut_between_characters_and_a_mark_comes_only_with_all_that_it_covers(seed):
    pick, outbox = random.Random(seed), outbox_of(a=0)
    written, received = {0: "", 1: ""}, {0: "", 1: ""}
    for _ in range(30):
        pod, text = pick.randrange(2), "aé€😀"[pick.randrange(4) :] * pick.choice([1, 50, 9000])
        written[pod] += text
        outbox.output("a", pod, text, str(len(written[pod])))
        # The answer to this one is lost.
        outbox.take_output(pick.randrange(300, 99_999))
        outbox.acknowledge(batch := outbox.take_output(pick.choice([301, 70_001, 2**23])))
        for piece in batch.output:
            assert piece["offset"] == len("".join(received.values()).encode())
            received[piece["pod"]] += piece["text"]
            assert int(piece.get("mark", 0)) <= len(received[piece["pod"]])
    for piece in outbox.take_output(2**23).output:
        received[piece["pod"]] += piece["text"]
    assert received == written


def test_the_gate_admits_a_passs_worth_of_output_at_a_time_and_never_holds_an_end():
    async def check():
        gate, inside, commit = OutputGate(), [], asyncio.Event()

        async def request(name, size, *events):
            output = [Output("k", 0, 0, "x" * size)]
            async with gate.admit([Report("k", 1, event) for event in events], output):
                inside.append(name)
                await commit.wait()

        third = BYTES_A_PASS // 3
        waiting = [("a", third), ("b", third), ("huge", 2 * BYTES_A_PASS), ("c", 1), ("end", 9, "failed")]
        tasks = [asyncio.create_task(request(*each)) for each in waiting]
        await asyncio.sleep(0)
        assert inside == ["a", "b", "end"]
        commit.set()
        await asyncio.gather(*tasks)
        assert inside[3:] == ["huge", "c"]

    asyncio.run(check())

"""A real process executor and its supervisor, given assignments by the test in place of a server."""

import asyncio
from collections import defaultdict

from service.rig import until
from vecsched import Resources
from vecsched._boottime import boottime
from vecsched.worker.executor import Options
from vecsched.worker.process import ProcessExecutor


def assignment(key, command, *, gpus=0, memory_bytes=0, pods=1, **fields):
    pod = {"pod_set": None, "gpus": gpus, "cpu_milli": 0, "memory_bytes": memory_bytes}
    return {
        **{"key": key, "action": key, "attempt": 1, "command": command, "env": {}, "cwd": None},
        **{"image": None, "workload": None, "address": "127.0.0.1", "port": None, "grace": 600, "stop": None},
        **{"pod_count": pods, "pods": [{"rank": rank, **pod} for rank in range(pods)], **fields},
    }


class Node:
    """It is the executor's `Events` too. The event loop runs only while the test waits."""

    def __init__(self, **options):
        self.loop = asyncio.new_event_loop()
        self.starts, self.texts, self.ends = [], defaultdict(str), {}
        self.executor = ProcessExecutor(Options(**{"resources": Resources(gpu=0), **options}), self)
        self.loop.run_until_complete(self.executor.open())
        self.executor.renew(3600, boottime())

    def close(self):
        self.loop.run_until_complete(self.executor.close())
        self.loop.close()

    def started(self, key, port=None):
        self.starts.append(key)

    def output(self, key, pod, text):
        self.texts[key] += text

    def ended(self, key, outcome, exit_code=None, reason=None):
        assert key not in self.ends
        self.ends[key] = outcome, exit_code, reason

    def start(self, key, command, **fields):
        self.executor.start(assignment(key, command, **fields))
        return key

    def until(self, condition):
        def after_a_turn():
            self.loop.run_until_complete(asyncio.sleep(0.001))
            return condition()

        return until(after_a_turn, (self.texts, self.ends))

    def line(self, key):
        """Return the first line of an assignment's output, once there is one."""
        self.until(lambda: "\n" in self.texts[key] or key in self.ends)
        assert "\n" in self.texts[key], self.ends
        return self.texts[key].partition("\n")[0]

    def end(self, key):
        return self.until(lambda: self.ends.get(key))

    def run(self, key, command, **fields):
        """Return the output of a command, which must succeed."""
        assert self.end(self.start(key, command, **fields)) == ("succeeded", 0, None), self.texts[key]
        return self.texts[key]

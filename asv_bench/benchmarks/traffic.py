"""Keeps a scheduler supplied with new work, so that no timed tick finds its work already done."""

from itertools import count


class Traffic:
    """Rounds of `submit`, `tick` and `finish` over the same (demand, queue) requests, under new ids."""

    def __init__(self, scheduler, requests):
        self.scheduler = scheduler
        self.requests = requests
        self.serial = count()
        self.ids = []
        # The first round grows the tables and interns the demands, which a running scheduler has done.
        self.submit()
        self.finish()

    def submit(self):
        self.ids = [f"action-{next(self.serial)}" for _ in self.requests]
        for id, (demand, queue) in zip(self.ids, self.requests, strict=True):
            self.scheduler.submit(id, demand, queue=queue)

    def tick(self):
        placed = len(self.scheduler.tick().placed)
        if placed != len(self.requests):
            raise RuntimeError(f"the tick placed {placed} actions, not {len(self.requests)}")

    def finish(self):
        # asv may tear down a round that it never timed, whose actions still wait.
        self.scheduler.tick()
        for id in self.ids:
            self.scheduler.finish(id)


class OneTickASample:
    """asv runs `setup` and `teardown` round each sample, so a sample must be a single call."""

    number = 1
    warmup_time = 0
    repeat = (200, 200, 20.0)

    def teardown(self, *params):
        self.traffic.finish()

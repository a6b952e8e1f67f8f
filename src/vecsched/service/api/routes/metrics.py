"""The route that Prometheus scrapes."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

from litestar import Response, get
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from vecsched.service.api import prometheus
from vecsched.service.api.access import READERS, HttpRequest, Rules, elector_of, in_reader_thread
from vecsched.service.leader.election import LeaderElector


class _Collected:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


@get("/metrics", rules=Rules(READERS, while_loading=True, open_on_standby=True))
async def scrape(request: HttpRequest) -> Response[bytes]:
    """Give metrics in Prometheus' text format. A standby knows no tokens, and has only role and lag."""
    elector = elector_of(request)
    families: Iterable[Metric] = list(_of_election(elector))
    # The guard has let a request without a token in only if it found a standby.
    if (caller := request.scope["state"].get("caller")) is not None and caller.leader.is_ready:
        stats = elector.stats
        sample = await caller.leader.read(prometheus.read)
        timings = (each for timer in (stats.tick, stats.dispatch) for each in timer.collect())
        families = chain(families, timings, prometheus.families(sample, dict(stats.attempts)))
    text = await in_reader_thread(request, lambda: generate_latest(_Collected(families)))
    return Response(text, media_type="text/plain; version=0.0.4")


def _of_election(elector: LeaderElector) -> Iterator[Metric]:
    role, leader = elector.role, elector.leader
    yield GaugeMetricFamily("vecsched_leader", "1 on the server that leads and has loaded.", role == "leader")
    yield CounterMetricFamily(
        "vecsched_terms", "Times that this server has taken the lead.", elector.stats.times_elected
    )
    lag = 0 if role == "leader" else elector.standby.lag
    yield GaugeMetricFamily(
        "vecsched_standby_lag_seconds",
        "How old the state in this server's engine is: 0 on the leader, and infinite until it has loaded.",
        math.inf if lag is None else lag,
    )
    if leader is not None and role == "leader":
        yield GaugeMetricFamily("vecsched_epoch", "The leader's epoch.", leader.epoch)
        yield GaugeMetricFamily(
            "vecsched_store_writable", "0 while the disk is full.", not leader.is_disk_full
        )

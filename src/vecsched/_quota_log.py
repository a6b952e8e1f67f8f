"""Logs a scheduler's quota warnings, each one when it first arises."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from vecsched._log import log
from vecsched.model.queue import Queue, Tenant
from vecsched.model.quota_warnings import Amounts, Owner, QuotaTotals, QuotaWarning, Resource, parent_of
from vecsched.model.tenant_tree import ancestors


class QuotaLog:
    """It is given the scheduler's own mappings, and is told of each change once that has been made."""

    def __init__(
        self,
        capacities: Mapping[str, Amounts | None],
        queues: Mapping[str, Queue],
        tenants: Mapping[str, Tenant],
    ) -> None:
        self._capacities, self._queues, self._tenants = capacities, queues, tenants
        self._counted = dict(capacities)
        self._totals = QuotaTotals(capacities, queues.values(), tenants)
        self._logged: dict[tuple[type, str] | None, set[tuple[str, Resource]]] = {}  # None is the fleet
        self._is_deferred = False
        self._check(self._everyone())

    def owner_changed(self, before: Owner | None, after: Owner | None) -> None:
        """Follow a queue or a tenant. The cost depends on its depth, and not on how many there are."""
        self._totals.replace(before, after)
        if before is not None and after is None:
            self._logged.pop((type(before), before.name), None)
        owners = [] if after is None else [after]
        for each in filter(None, (before, after)):
            owners += ancestors(parent_of(each), self._tenants)
        self._check(owners)

    def cluster_changed(self, name: str) -> None:
        """Follow a cluster. Queues and tenants are checked again only if the fleet's models have changed."""
        models = self._totals.models
        if name in self._counted:
            self._totals.count_cluster(self._counted.pop(name), -1)
        if name in self._capacities:
            self._counted[name] = self._capacities[name]
            self._totals.count_cluster(self._counted[name], 1)
        self._check(() if self._totals.models == models else self._everyone())

    def about_queue(self, queue: Queue) -> list[str]:
        """Return the warnings about a queue, the tenants above it and the fleet, logged before or not."""
        owners: list[Owner] = [queue, *ancestors(queue.tenant, self._tenants)]
        found = [warning for owner in owners for warning in self._totals.about(owner)]
        return [warning.message for warning in (*found, *self._totals.about_fleet())]

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Log only what holds at the end of a series of changes."""
        self._is_deferred = True
        try:
            yield
        finally:
            self._is_deferred = False
            self._check(self._everyone())

    def _everyone(self) -> list[Owner]:
        return [*self._tenants.values(), *self._queues.values()]

    def _check(self, owners: Iterable[Owner]) -> None:
        if self._is_deferred:
            return
        self._log_new(None, list(self._totals.about_fleet()))
        for owner in owners:
            self._log_new((type(owner), owner.name), list(self._totals.about(owner)))

    def _log_new(self, subject: tuple[type, str] | None, warnings: list[QuotaWarning]) -> None:
        logged = self._logged.pop(subject, set())
        if warnings:
            self._logged[subject] = {(each.kind, each.resource) for each in warnings}
        for each in warnings:
            if (each.kind, each.resource) not in logged:
                log("quota_warning", logging.WARNING, why=each.message)

"""The rates at which an attempt uses resources and money, from which usage and cost are summed."""

from collections.abc import Mapping, Sequence

from vecsched.model import Demand
from vecsched.model.prices import hourly_cost
from vecsched.service.storage.rows import Attempt, Period, Rate


def meter(attempt: Attempt, demand: Demand, prices: Mapping[str, float], since: float) -> bool:
    """Charge an attempt for a demand at these prices from a time on. Return whether its rates changed."""
    rates = _rates(demand, attempt.gpu_models, prices)
    if rates == (attempt.periods[-1].rates if attempt.periods else []):
        return False
    attempt.periods = [*attempt.periods, Period(since, rates)]
    return True


def _rates(demand: Demand, models: Sequence[str | None], prices: Mapping[str, float]) -> list[Rate]:
    rates = []
    for pods, model in zip(demand.pod_sets, models, strict=True):
        each, count = pods.resources, pods.count
        price = count * hourly_cost(prices, each, model) if prices else None
        amounts = [count * (amount or 0) for amount in (each.gpus, each.cpu_milli, each.memory_bytes)]
        if price is not None or any(amounts):
            rates.append(Rate(model or "", amounts[0], amounts[1], amounts[2], price))
    return rates

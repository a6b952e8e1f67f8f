"""The tick on a synthetic fleet of tracked nodes at 95% load, and how well that fleet is used."""

import os
from statistics import mean, quantiles

import attrs

from .fleet_driver import FleetDriver
from .synthetic_fleet import HOUR, MINUTE, Scenario

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
# The backlog takes about a day to build up, and then comes and goes. So ticks are timed in several windows.
WINDOW_HOURS, TICKS_PER_WINDOW = ((0.1,), 20) if QUICK else ((24, 30, 36, 42, 48), 1000)
# A scenario that spends this much CPU time on the ticks before a window, or in one, cuts that part short.
# Its figure is then from an earlier hour and fewer ticks, which is more useful than a timeout.
SECONDS_BEFORE_WINDOW, SECONDS_IN_WINDOW = 10, 2

TEN_MODELS = ("A10G", "A100", "A40", "B200", "H100", "H200", "L4", "L40S", "T4", "V100")
SIZES = {"base": Scenario(), "tenfold": Scenario(scale=10), "by_totals": Scenario(placement="cluster")}
VARIANTS = {
    "racks_of_4": Scenario(rack_size=4),
    "racks_of_20": Scenario(),
    "racks_of_100": Scenario(rack_size=100),
    "racks_of_500": Scenario(rack_size=500),
    "ten_models_none_named": Scenario(models=TEN_MODELS, models_named=(0,)),
    "ten_models_one_named": Scenario(models=TEN_MODELS, models_named=(1,)),
    "ten_models_several_named": Scenario(models=TEN_MODELS, models_named=(2, 3, 4)),
    "distinct_gangs": Scenario(distinct_gangs=True),
    "whole_demand_within": Scenario(topology="whole_demand"),
    "spread_limit": Scenario(topology="spread"),
    "taints": Scenario(taints=True),
    "no_max_runtime": Scenario(max_runtimes=False),
    "capped_queues": Scenario(cap=2),
    "lend_preemptible": Scenario(lend="preemptible"),
    "lend_none": Scenario(lend="none"),
}


def ticks_ms(scenario, seed=0):
    """Return the CPU time of each tick in the windows, where every submission, end and wakeup gets one."""
    driver = FleetDriver(attrs.evolve(scenario, scale=scenario.scale / 10) if QUICK else scenario, seed)
    ticks = []
    for hour in WINDOW_HOURS:
        driver.tick_every(4 * MINUTE, until=hour * HOUR, most_seconds=SECONDS_BEFORE_WINDOW)
        ticks += driver.tick_at_events(TICKS_PER_WINDOW, most_seconds=SECONDS_IN_WINDOW)
    driver.scheduler.validate()
    return [1000 * seconds for seconds in ticks]


class BusyFleet:
    """2,500 nodes and 50 queues; ten times the nodes, queues and jobs; and the first by totals."""

    params = list(SIZES)
    param_names = ["fleet"]
    unit = "ms"
    timeout = 900

    def setup_cache(self):
        return {name: ticks_ms(scenario) for name, scenario in SIZES.items()}

    def track_mean_tick(self, ticks, fleet):
        return mean(ticks[fleet])

    def track_p99_tick(self, ticks, fleet):
        return quantiles(ticks[fleet], n=100, method="inclusive")[-1]


class FleetVariants:
    """The base fleet with one thing changed. `racks_of_20` is the base fleet itself."""

    params = list(VARIANTS)
    param_names = ["variant"]
    unit = "ms"
    timeout = 600

    def track_mean_tick(self, variant):
        return mean(ticks_ms(VARIANTS[variant]))


class FleetQuality:
    """Three days on a fifth of the fleet, with a tick each minute. The mean of four seeds, on any machine."""

    timeout = 600

    def setup_cache(self):
        seeds, hours = (1, 1) if QUICK else (4, 72)
        scenario, idle, waits = Scenario(scale=0.2), [], []
        for seed in range(seeds):
            driver = FleetDriver(scenario, seed)
            driver.tick_every(MINUTE, until=hours * HOUR)
            idle.append(1 - driver.busy_gpu_seconds / (scenario.gpus * driver.now))
            # A gang that has not started counts with its wait so far, or starving it would look good.
            waits.append(
                mean(
                    (driver.now if job.first_started is None else job.first_started) - job.submitted
                    for job in driver.jobs.values()
                    if job.task.demand.total.gpus and job.task.demand.pod_count > 1
                )
            )
        return {"idle": mean(idle), "wait": mean(waits)}

    def track_idle_gpus(self, figures):
        return figures["idle"]

    def track_mean_gang_wait(self, figures):
        return figures["wait"]

    track_idle_gpus.unit, track_mean_gang_wait.unit = "share of GPUs", "seconds"

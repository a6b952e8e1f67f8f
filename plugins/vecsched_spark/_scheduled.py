"""The Spark operator's ScheduledSparkApplication, which creates a SparkApplication for each run."""

from collections.abc import Mapping
from typing import Any

from vecsched.demand import Context, Field, Workload
from vecsched_spark._manifests import spark_application


def scheduled_spark_application(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of one run."""
    spec = Field(obj)["spec"].required()
    spec.refuse_misplaced(("driver", "executor", "sparkConf", "dynamicAllocation"), "template")
    template = spec["template"].required()
    if template.get("spec").present:
        raise template["spec"].error(
            "the template has no such level. Put these keys directly under template."
        )
    if spec["concurrencyPolicy"].choice(("Allow", "Forbid", "Replace"), "") == "Allow":
        context.note("One run is counted, although runs may overlap (concurrencyPolicy).")
    return spark_application({"spec": template}, context)

"""The demand of Spark on Kubernetes: a SparkApplication, a Flyte `spark` task, a conf or a Python spec."""

from vecsched_spark._manifests import flyte_spark, spark_application
from vecsched_spark._specs import Spark, SparkConf, python_spec

__all__ = ["Spark", "SparkConf", "flyte_spark", "python_spec", "spark_application"]

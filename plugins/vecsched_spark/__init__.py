"""The demand of Spark: a SparkApplication, a Flyte `spark` task, a command line, a conf or a Python spec."""

from vecsched_spark._command import spark_submit
from vecsched_spark._manifests import flyte_spark, spark_application
from vecsched_spark._specs import Spark, SparkConf, pyspark_conf, python_spec

__all__ = [
    "Spark",
    "SparkConf",
    "flyte_spark",
    "pyspark_conf",
    "python_spec",
    "spark_application",
    "spark_submit",
]

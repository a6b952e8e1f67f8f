"""The demand of Dask clusters and jobs on Kubernetes. Dask itself is not needed."""

from vecsched_dask._flyte import flyte_dask
from vecsched_dask._manifests import dask_cluster, dask_job, dask_worker_group
from vecsched_dask._spec import Dask, python_spec

__all__ = ["Dask", "dask_cluster", "dask_job", "dask_worker_group", "flyte_dask", "python_spec"]

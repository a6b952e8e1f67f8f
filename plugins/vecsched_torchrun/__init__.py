"""The demand of distributed PyTorch: Kubeflow's jobs, Flyte's tasks and torchrun command lines."""

from vecsched_torchrun._pytorch import flyte_clustered_task, flyte_pytorch, pytorch_job
from vecsched_torchrun._spec import TorchRun, python_spec
from vecsched_torchrun._trainer import train_job

__all__ = ["TorchRun", "flyte_clustered_task", "flyte_pytorch", "python_spec", "pytorch_job", "train_job"]

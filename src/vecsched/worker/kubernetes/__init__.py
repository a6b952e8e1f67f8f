"""The Kubernetes executor. `controller.py` has the life of an attempt."""

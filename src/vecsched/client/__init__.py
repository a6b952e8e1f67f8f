"""A client of the service's HTTP API. It needs the extra `client`."""

from vecsched.client._client import Client, Output
from vecsched.client._errors import Forbidden, NotFound, Unavailable

__all__ = ["Client", "Forbidden", "NotFound", "Output", "Unavailable"]

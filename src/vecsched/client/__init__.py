"""A client of the service's HTTP API. It needs the extra `client`."""

try:
    from vecsched.client._client import Client, Output
    from vecsched.client._errors import Forbidden, NotFound, PartialAnswer, Unavailable
except ModuleNotFoundError as error:
    error.add_note("Install vecsched with the extra [client].")
    raise

__all__ = ["Client", "Forbidden", "NotFound", "Output", "PartialAnswer", "Unavailable"]

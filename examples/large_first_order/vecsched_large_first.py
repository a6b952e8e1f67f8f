"""An order for vecsched that gives large jobs a head start, for a fleet that was bought to run them."""

from vecsched import SubmittedAction

HEAD_START_PER_GPU_SECONDS = 5 * 60
LONGEST_HEAD_START_SECONDS = 24 * 3600


def large_first(action: SubmittedAction) -> float:
    """Rank an action as if it had been submitted five minutes earlier for each of its GPUs.

    The head start is capped, so nothing that is submitted more than a day after a small job goes before it.
    """
    gpus = action.demand.total.gpus or 0
    return action.submitted_at - min(gpus * HEAD_START_PER_GPU_SECONDS, LONGEST_HEAD_START_SECONDS)

"""Past runtimes, and predictions. No test makes enough histories for one to be dropped."""

from collections import defaultdict
from statistics import geometric_mean


class History:
    def __init__(self, fired):
        self.runtimes = defaultdict(list)
        self.fired = fired

    def record(self, seconds, task, demand=None):
        for key in {(task, None), (task, demand)}:
            self.runtimes[key].append(seconds)

    def typical(self, task, demand, limit):
        last = self.runtimes[task, demand][-16:]
        if not (last := last if len(last) >= 2 else self.runtimes[task, None][-16:]):
            return limit
        mean = min(round(geometric_mean([max(seconds, 1e-6) for seconds in last]), 6), max(last))
        return mean if limit is None else min(mean, limit)

    def predict(self, task, demand, limit):
        """Return two runtimes: the one assumed for a candidate, and the one expected once it is in flight."""
        for key, source in (((task, demand), "task and demand"), ((task, None), "task")):
            last = sorted(self.runtimes[key][-16:])
            if len(last) >= 2:
                self.fired[f"prediction from {source}"] += 1
                spread = last[-1] - last[0]
                guess = last[9 * len(last) // 10] + (2 * spread if len(last) < 4 else 0)
                return [time if limit is None else min(time, limit) for time in (guess, guess + spread)]
        return limit, limit

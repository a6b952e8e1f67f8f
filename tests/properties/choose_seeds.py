"""Prints a short list of seeds that together reach every rule of the model, for `COVERING_SEEDS`."""

import multiprocessing
import sys

from properties.seeds import seeds
from properties.test_against_model import RULES, play


def rules_reached(seed):
    fired = play(seed)
    return seed, {name for name in RULES if fired[name]}


def cover(reached):
    """Choose greedily: next the seed that reaches the most rules still missing, the lowest on a tie."""
    chosen, missing = [], set().union(*reached.values())
    while missing:
        chosen.append(min(reached, key=lambda seed: (-len(reached[seed] & missing), seed)))
        missing -= reached[chosen[-1]]
    return sorted(chosen)


def main():
    reached, missing = {}, set(RULES)
    with multiprocessing.Pool() as pool:
        for seed, rules in pool.imap(rules_reached, seeds(20_000)):
            reached[seed] = rules
            missing -= rules
            if not missing:
                break
    print(f"COVERING_SEEDS = {cover(reached)}")
    if missing:
        sys.exit(f"No seed reaches these rules: {', '.join(sorted(missing))}")


if __name__ == "__main__":
    main()

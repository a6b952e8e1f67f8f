"""A sweep of learning rates on Dask, in which the trials share four GPUs.

Run it with `python examples/dask_sweep.py`. It needs the package `distributed`, and no real GPU.
For a real cluster, give `Client` the address of its scheduler.
"""

from concurrent.futures import as_completed

from distributed import Client, LocalCluster

from vecsched import Cluster, Demand, Executor, Retry, Scheduler, current


def train(rate, steps=20):
    """Minimise (weight - 3)² by gradient descent, and return the loss."""
    weight = 0.0
    for _ in range(steps):
        # This stands for a step's work. It returns True at a cancel, a time limit or an eviction.
        if current().stopping.wait(0.005):
            return None
        weight -= rate * 2 * (weight - 3)
    return (weight - 3) ** 2


def evaluate(rate):
    return f"pod {current().pod} on {current().placement.cluster}: loss {train(rate):.2g}"


def main():
    scheduler = Scheduler([Cluster("lab", capacity={"gpu": 4})])
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        Executor(scheduler, client) as pool,
    ):
        # Dask has four threads, but only two of these trials run at a time.
        trial = pool.options(Demand.pods(1, gpu=2), max_runtime="10m", retry=Retry(1))
        rates = {trial.submit(train, rate): rate for rate in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)}
        if wait := list(rates)[-1].explain():
            print("The last trial waits:", wait.message)
        for future in as_completed(rates):
            print(f"rate {rates[future]}: loss {future.result():.2g}")

        best = rates[min(rates, key=lambda future: future.result())]
        print("The best rate is", best)
        # A gang calls the function once for each pod.
        print(*pool.options(Demand.pods(2, gpu=2)).submit(evaluate, best).result(), sep="\n")


if __name__ == "__main__":
    main()

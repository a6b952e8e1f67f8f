"""A cluster whose worker is played by the test: it reports nodes, and runs nothing."""


def nodes(*names, rack="r1", **fields):
    """Return a report's group of nodes with 8 GPUs each."""
    resources = {"cpu": 64, "memory": "512Gi", "gpu": "H100:8"}
    return {"names": names, "resources": resources, "labels": {"rack": rack}, **fields}


def report_cluster(site, name, survey):
    """Join as the worker of a cluster, and return a function that sends its next report."""
    http, session = site.http(), {"session": name, "epoch": 0}
    worker = {"cluster": name, "executor": "kubernetes", "resources": {}, "labels": {}, "slots": 100_000}
    body = {**session, **worker, "address": "127.0.0.1", "survey": survey}
    http.put(f"/v1/workers/{name}", json=body).raise_for_status()

    def send(survey):
        body = {**session, "reports": [], "survey": survey}
        http.post(f"/v1/workers/{name}/reports", json=body).raise_for_status()

    return send

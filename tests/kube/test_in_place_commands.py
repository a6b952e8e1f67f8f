"""What the command line says about an object that was admitted in place."""

from kube import in_place
from kube.in_place import job, jobs, open_queues, status


def test_the_commands_lead_from_an_object_to_its_action_and_its_output(site, plane):
    in_place.prepare(plane, ["vision"])
    client = open_queues(site, plane)
    try:
        created = [plane.post(jobs(), job(name, gpus=1)) for name in ("tune", "tune.large")]
        id, _ = (status(client, each, "running")["id"] for each in created)
        for command in ("why", "logs", "cancel"):
            done = site.run(command, "vision/tune")
            assert done.returncode and done.stderr.endswith(f"Name its action: {id} (running)\n"), done.stderr
        assert "never submitted" in site.run("why", "vision/absent").stderr
        done = site.run("logs", id)
        assert done.returncode == 1 and done.stderr.endswith("kubectl -n vision logs job/tune\n")
    finally:
        in_place.sweep(plane, ["vision"])

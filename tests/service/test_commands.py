"""The commands that talk to a server, run as a user would."""

import csv
import json
import signal
import subprocess

import pytest

from service.rig import VECSCHED, Program, Site, free_port, held, reaches, sh


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.server(), site.worker("a", "--gpu", "H100:4")
        yield site
        assert site.faults() == []


def printed(site, *arguments):
    done = site.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_hello_needs_no_configuration(sqlite_site):
    site = sqlite_site
    done = site.run("get", "queues", env=site.env)
    assert (done.returncode, "vecsched serve" in done.stderr) == (69, True)
    server = Program(["serve", "--local-worker", "--port", 0], site.env, site.folder / "log")
    site.servers.append(server)
    server.logged("serving")
    done = site.run("submit", "--wait", "--", "echo", "hello", env=site.env)
    assert (done.returncode, done.stdout) == (0, "hello\n")
    assert server.stop() == 0
    assert server.events()[-1]["event"] == "stopped"


@pytest.mark.parametrize(
    ("arguments", "code", "out", "err"),
    [
        (["--", *sh("echo one; echo two >&2; exit 3")], 3, "one\ntwo\n", "failed: exit code 3"),
        (["--retries", 1, "--", *sh("echo $VECSCHED_ATTEMPT; exit 1")], 1, "1\n2\n", "attempt 2"),
        (["--max-runtime", "0.2s", "--", "sleep", "600"], 124, "", "timed out"),
        (["--gpu", 5, "--max-queued-time", "0.1s", "--", "true"], 124, "", "timed out"),
        (["--env", "A=b,c=d", "--", "printenv", "A"], 0, "b,c=d\n", ""),
        (["--memory", "lots", "--", "true"], 1, "", '"lots"'),
        (["echo", "--queue", "prod"], 2, "", "--queue comes after the command"),
        (["--", "echo", "--queue"], 0, "--queue\n", ""),
        (["--memory", 16, "--", "true"], 0, "", "16 bytes"),
        (["--queue", "defualt", "--", "true"], 66, "", "default"),
        ([], 2, "", "nothing to run"),
    ],
)
def test_submit_wait_prints_the_log_and_exits_with_the_jobs_code(site, arguments, code, out, err):
    done = site.run("submit", "--wait", *arguments)
    assert (done.returncode, done.stdout) == (code, out)
    assert err in done.stderr


def test_the_log_streams_and_an_interrupt_leaves_the_action_running(site, tmp_path):
    command = [*VECSCHED, "submit", "--id", "streamed", "--wait", "--", *held(tmp_path / "go")]
    with subprocess.Popen(command, env=site.access(), stdout=-1, stderr=-1, text=True) as process:
        assert process.stdout.readline().strip().isdigit()
        process.send_signal(signal.SIGINT)
        assert "vecsched cancel streamed" in process.stderr.read()
    assert process.returncode == 130
    assert "streamed is running on cluster east" in printed(site, "why", "streamed")
    printed(site, "cancel", "streamed")
    reaches(site.client(), "streamed", "cancelled")


def test_a_gangs_lines_name_their_pods(site):
    printed(site, "submit", "--id", "gang", "--pods", 2, "--wait", "--", "printenv", "RANK")
    assert sorted(printed(site, "logs", "gang").splitlines()) == ["[0] 0", "[1] 1"]


def test_a_queue_from_creation_to_deletion(site):
    limits = ["--max-resources", "cpu=8,memory=1Gi", "--max-accelerators", "h100=1"]
    printed(site, "create", "queue", "team", "--priority", "high", "--depth", 1, *limits)
    assert "would wait" in printed(site, "submit", "--dry-run", "--queue", "team", "--gpu", 2, "--", "true")
    id = printed(site, "submit", "--queue", "team", "--gpu", 2, "--", "true").strip()
    assert "infeasible" in printed(site, "why", id)
    assert site.run("submit", "--queue", "team", "--", "true").returncode == 75
    assert site.run("delete", "queue", "team").returncode == 1

    changes = ["--max-accelerators", "H100=2", "--max-resources", "cpu=none", "--drain"]
    queue = json.loads(printed(site, "update", "queue", "team", *changes, "--json"))
    assert (queue["priority"], queue["max_accelerators"]) == (100, {"H100": 2})
    assert queue["max_resources"] == {"memory": "1Gi"}
    assert site.client().wait(id)["state"] == "succeeded"
    assert "drained" in printed(site, "get", "queues", "team")
    printed(site, "delete", "queue", "team")
    assert site.run("get", "queue", "team").returncode == 66


def test_edit_changes_a_queue_and_keeps_a_bad_edit(site, tmp_path):
    site.client().create_queue({"name": "edited"})

    def edit(script):
        env = {**site.access(), "VISUAL": f"sed -i '{script}'", "TMPDIR": str(tmp_path)}
        return site.run("update", "queue", "edited", "--edit", env=env)

    assert edit("s/^priority:.*/priority: 7/").returncode == 0
    assert 'Did you mean "priority"' in edit("s/^priority:.*/prioritty: 8/").stderr
    assert site.client().get("queues", "edited")["priority"] == 7
    assert ["prioritty" in path.read_text() for path in tmp_path.iterdir()] == [True]


def test_apply_and_every_table(site, tmp_path):
    (fleet := tmp_path / "fleet.yaml").write_text("tenants: [{name: lab}]\nqueues: [{name: q, tenant: lab}]")
    assert printed(site, "apply", fleet).endswith("\nApplied 0 clusters, 1 queue, 1 tenant.\n")
    site.client().submit("[bold]x", command=["echo", "\x1b[2J[red]"])
    rows = {"tenants": "lab", "clusters": "4 GPUs", "workers": "ready", "actions": "\\x1b[2J[red]"}
    for kind, text in rows.items():
        assert text in printed(site, "get", kind)
    assert json.loads(printed(site, "get", "actions", "[bold]x", "--json"))["id"] == "[bold]x"


def test_a_fleet_file_may_name_what_the_server_has_and_slips_are_pointed_out(site, tmp_path):
    site.client().apply({"tenants": [{"name": "old", "max_runs": 3}]})
    text = "clusters: [{name: west}]\nqueues:\n- {name: both, tenant: old, clusters: [%s, west], %s}"
    (fleet := tmp_path / "fleet.yaml").write_text(text % ("eats", "depth: 0"))
    assert (
        'yaml:3:40: queue "both": there is no cluster "eats". Did you mean "east"'
        in site.run("apply", fleet).stderr
    )
    fleet.write_text(text % ("east", "max_accelerators: {H10O: 1, H100: 1, NVIDIA: 1}"))
    done = site.run("apply", fleet)
    assert (done.returncode, done.stderr.count("Warning"), "H10O" in done.stderr) == (0, 1, True)
    assert site.client().get("tenants", "old")["max_runs"] == 3
    assert 'named by queue "both"' in site.run("delete", "cluster", "west").stderr
    site.client().delete("queues", "both"), site.client().delete("clusters", "west")


def test_get_watch_prints_changes(site):
    command = [*VECSCHED, "get", "queues", "--watch", "--json"]
    with subprocess.Popen(command, env=site.access(), stdout=-1, text=True) as process:
        process.stdout.readline()
        site.client().create_queue({"name": "appears"})
        assert any(json.loads(line)["name"] == "appears" for line in process.stdout)
        process.kill()


def test_exit_codes_of_tokens(site):
    secret = printed(site, "create", "token", "viewer", "--role", "read").strip()
    assert site.run("get", "queues", env=site.access(token=secret)).returncode == 0
    for command in (["submit", "--", "true"], ["worker", "--cluster", "east"]):
        assert site.run(*command, env=site.access(token=secret)).returncode == 77
    printed(site, "delete", "token", "viewer")
    assert site.run("get", "queues", env=site.access(token=secret)).returncode == 77


def test_a_client_finds_the_leader_among_its_urls(site):
    dead = f"http://127.0.0.1:{free_port()}"
    for urls in ([dead, *site.urls], [*site.urls, dead]):
        assert site.client(urls=urls).get("workers", "a")["cluster"] == "east"


def test_a_manifest_is_submitted_with_its_demand(site, tmp_path):
    pod = {"containers": [{"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": 2, "template": {"spec": pod}}}
    (tmp_path / "job.json").write_text(json.dumps(job))
    assert json.loads(printed(site, "submit", "-f", tmp_path / "job.json", "--json"))["total"]["gpus"] == 16


def test_an_export_keeps_what_orders_an_action(sqlite_site):
    site = sqlite_site
    site.server(), site.worker("a")
    site.run("submit", "--id", "a", "--", "true")
    options = ["--priority", "3", "--expected-runtime", "5s", "--deadline", "1h", "--after", "a"]
    assert site.run("submit", "--id", "b", *options, "--wait", "--", "true").returncode == 0
    site.run("export", "out")
    job = json.loads((site.folder / "out/jobs.jsonl").read_text().splitlines()[-1])
    assert [job[name] for name in ("priority", "expected_runtime", "deadline")] == [3, 5, 3600]
    assert job["after"] == ["a"]


def test_simulate_replays_an_export(sqlite_site):
    site = sqlite_site
    _, _, client = site.server(), site.worker("a", "--gpu", "H100:2"), site.client()
    client.create_queue({"name": "gone"})
    ids = client.submit_many(
        {"demand": {"gpu": 2}, "command": ["true"], "queue": q} for q in ("gone", "default")
    )
    client.submit(demand={"gpu": 9}, command=["true"])
    assert [client.wait(id)["state"] for id in ids] == ["succeeded"] * 2
    client.delete("queues", "gone")
    assert "have not ended: 1" in site.run("export", "out").stderr
    assert "--force" in site.run("export", "out").stderr
    printed(site, "simulate", "out/jobs.jsonl", "--fleet", "out/fleet.yaml", "--jobs-out", "jobs.csv")
    first, second = csv.DictReader((site.folder / "jobs.csv").read_text().splitlines())
    assert [first["id"], second["id"]] == ids
    assert float(second["start"]) == float(first["end"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--db", "mysql://u:hunter2@127.0.0.1/x"], "Write postgresql://"),
        (["--db", "postgresql://u:hunter2@127.0.0.1:{free}/x"], "Check that the database is up"),
        (["--port", "{taken}"], "address already in use"),
        (["--heartbeat", "0"], "--heartbeat"),
    ],
)
def test_serve_says_why_it_cannot_start(site, tmp_path, arguments, complaint):
    ports = {"free": free_port(), "taken": site.urls[0].rpartition(":")[2]}
    done = site.run("serve", "--state", tmp_path, "--port", 0, *(each.format(**ports) for each in arguments))
    assert (done.returncode, complaint in done.stderr, "hunter2" in done.stderr) == (1, True, False), (
        done.stderr
    )

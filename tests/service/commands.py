"""The command line against a site, for tests that read what it prints."""

import json


def printed(site, *arguments, token=None):
    """Return the standard output of a command that must succeed."""
    done = site.run(*arguments, env=site.access(token=token))
    assert done.returncode == 0, done.stderr
    return done.stdout


def answer(site, *arguments, token=None):
    """Return the JSON of a command. `--json` goes before any `--`."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    return json.loads(printed(site, *arguments[:split], "--json", *arguments[split:], token=token))


def refused(site, *arguments, token=None):
    """Return the exit code and the message of a command that must fail."""
    done = site.run(*arguments, env=site.access(token=token))
    assert (done.returncode != 0, done.stdout) == (True, ""), done.stdout
    return done.returncode, done.stderr.splitlines()[-1].removeprefix("Error: ")


def cells(table):
    """Return the rows below a table's heading, each as its words."""
    lines = table.splitlines()
    rule = next(number for number, line in enumerate(lines) if line.startswith("─"))
    return [line.split() for line in lines[rule + 1 :]]


def crash(server):
    """Kill a server with SIGKILL, and start it again."""
    server.kill()
    server.start().logged("leading")

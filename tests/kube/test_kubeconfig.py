"""What a kubeconfig may say, against a TLS server, a proxy and exec plugins on loopback."""

import asyncio
import base64
import json
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kube.cluster import NAMESPACE, open_site, start_worker, submit
from service.rig import reaches
from vecsched import InvalidInput
from vecsched.worker.kubernetes.api import NODES, PODS, Api, KubeApiError

V1 = "client.authentication.k8s.io/v1"
PAST = "2020-01-01T00:00:00Z"
AUTHORITY = trustme.CA()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


class WhoAmI(Handler):
    """Answers with an object that says who asked, or with 401 if that is `revoked`."""

    def do_GET(self):
        names = (self.connection.getpeercert() or {}).get("subjectAltName")
        who = self.headers["Authorization"] or (names and names[0][1])
        body = json.dumps({"who": who}).encode()
        self.send_response(401 if "revoked" in (who or "") else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Proxy(Handler):
    """Tunnels to the server's `target`, whatever host is asked for, if the password is right."""

    def do_CONNECT(self):
        self.close_connection = True
        if self.headers["Proxy-Authorization"] != f"Basic {encoded(b'me:pw')}":
            return self.send_error(407)
        self.server.asked.add(self.path)
        self.send_response(200)
        self.end_headers()
        return self.tunnel()

    def tunnel(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, suppress(OSError):
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class SocksProxy(Proxy):
    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.server.asked.add(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        self.tunnel()


@contextmanager
def serving(handler, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            AUTHORITY.configure_trust(context)
            context.verify_mode = ssl.CERT_OPTIONAL
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.asked, server.handle_error = set(), lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def encoded(data):
    return base64.b64encode(data).decode()


def write_config(folder, cluster, user):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Return a function that writes the kubeconfig of a server that is running."""
    for name in ("https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with serving(WhoAmI, AUTHORITY.issue_cert("127.0.0.1", "api.test")) as server:

        def configure(user=None, cluster=()):
            authority = {"certificate-authority-data": encoded(AUTHORITY.cert_pem.bytes())}
            cluster = {"server": f"https://127.0.0.1:{server.server_port}", **authority, **dict(cluster)}
            monkeypatch.setenv("KUBECONFIG", str(write_config(tmp_path, cluster, user or {"token": "t"})))

        configure.port = server.server_port
        yield configure


def plugin(folder, *statuses, script=None, **fields):
    """Return a user whose plugin prints each status in turn, and notes what it was told in `runs`."""
    for number, status in enumerate(statuses, 1):
        answer = {"apiVersion": V1, "kind": "ExecCredential", "status": status}
        (folder / f"answer-{number}").write_text(json.dumps(answer))
    script = script or 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> runs; cat "$1-$(grep -c . runs)"'
    (folder / "plugin").write_text(f'#!/bin/sh\ncd "$FOLDER"\n{script}\n')
    (folder / "plugin").chmod(0o700)
    env = [{"name": "FOLDER", "value": str(folder)}]
    return {"exec": {"apiVersion": V1, "command": "./plugin", "args": ["answer"], "env": env, **fields}}


def runs(folder):
    return [json.loads(line) for line in (folder / "runs").read_text().splitlines()]


def certificate(name):
    issued = AUTHORITY.issue_cert(name)
    chain, key = issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()
    return {"clientCertificateData": chain.decode(), "clientKeyData": key.decode()}


def with_api(work):
    async def main():
        api = Api(NAMESPACE)
        try:
            return await work(api)
        finally:
            await api.close()

    return uvloop.run(main())


def who(times=1):
    async def ask(api):
        return [(await api.get(PODS, "a"))["who"] for _ in range(times)]

    return with_api(ask)


@pytest.mark.parametrize("version", ["v1", "v1beta1", "v1alpha1"])
def test_calls_share_one_run_of_a_plugin(configure, tmp_path, version):
    version = f"client.authentication.k8s.io/{version}"
    configure(plugin(tmp_path, {"token": "one"}, apiVersion=version))
    calls = lambda api: asyncio.gather(api.get(PODS, "a"), api.probe(30), api.log("a", "b", None))  # noqa: E731
    assert with_api(calls)[0] == {"who": "Bearer one"}
    assert runs(tmp_path) == [
        {"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": False}}
    ]


@pytest.mark.parametrize(
    ("status", "prefix"),
    [(lambda name: {"token": name}, "Bearer "), (certificate, "")],
    ids=["token", "cert"],
)
def test_a_plugin_runs_again_on_expiry_and_after_a_refusal(configure, tmp_path, status, prefix):
    configure(
        plugin(tmp_path, status("one") | {"expirationTimestamp": PAST}, status("revoked"), status("two"))
    )
    assert who(3) == [f"{prefix}one", f"{prefix}two", f"{prefix}two"]
    assert len(runs(tmp_path)) == 3


def test_a_plugin_that_asks_is_told_of_the_cluster(configure, tmp_path):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    user = plugin(tmp_path, {"token": "one"}, provideClusterInfo=True)
    configure(user, {"tls-server-name": "api.test", "extensions": extensions})
    who()
    assert runs(tmp_path)[0]["spec"]["cluster"] == {
        "server": f"https://127.0.0.1:{configure.port}",
        "tls-server-name": "api.test",
        "certificate-authority-data": encoded(AUTHORITY.cert_pem.bytes()),
        "config": {"audience": "x"},
    }


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"command": "./absent", "installHint": "Get\nit."}, "./absent cannot be run: No such file.*Get it"),
        ({"script": "echo secret; echo log in first >&2; exit 3"}, "./plugin exited with 3: log in first"),
        ({"script": "echo secret"}, "did not print an ExecCredential"),
        ({"script": """echo '{"token": "secret"}'"""}, "missing required field `status`"),
        ({"script": """echo '{"status": {"clientKeyData": "secret"}}'"""}, "both a certificate and its key"),
        ({"script": """echo '{"status": {"token": "secret é"}}'"""}, "not one line of ASCII"),
        (
            {"script": """echo '{"status": {"clientKeyData": "secret", "clientCertificateData": "x"}}'"""},
            "not an unencrypted pair",
        ),
        ({"script": "sleep 600"}, "did not finish in"),
    ],
)
def test_a_plugin_that_fails_is_named_and_its_output_is_not(
    configure, tmp_path, monkeypatch, fields, complaint
):
    if "finish" in complaint:
        monkeypatch.setattr("vecsched.worker.kubernetes.credentials._PLUGIN_SECONDS", 0.05)
    configure(plugin(tmp_path, **fields))
    with pytest.raises(KubeApiError, match=complaint) as failure:
        who()
    assert (failure.value.was_sent, "secret" in str(failure.value)) == (False, False)


def test_files_are_found_beside_the_kubeconfig_and_read_again_after_a_refusal(configure, tmp_path):
    def write(name):
        (tmp_path / "token").write_text(f"{name}\n")
        for file, text in zip(("crt", "key"), certificate(name).values(), strict=True):
            (tmp_path / file).write_text(text)

    async def ask(api):
        write("new")
        return (await api.get(PODS, "a"))["who"]

    users = {"Bearer new": {"tokenFile": "token"}, "new": {"client-certificate": "crt", "client-key": "key"}}
    for expected, user in users.items():
        write("revoked")
        configure(user)
        assert with_api(ask) == expected


def test_the_server_must_have_the_name_and_the_authority_that_are_given(configure):
    other = encoded(trustme.CA().cert_pem.bytes())
    for cluster in ({"tls-server-name": "other.test"}, {"certificate-authority-data": other}):
        configure(cluster=cluster)
        with pytest.raises(KubeApiError, match="CERTIFICATE_VERIFY_FAILED"):
            who()
    configure(cluster={"certificate-authority-data": None, "insecure-skip-tls-verify": True})
    assert who() == ["Bearer t"]


def test_an_authority_without_extensions_is_accepted_where_python_is_strict(configure, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=kubernetes")
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    # As in older MicroK8s clusters, it has no key usage.
    builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    default = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with serving(WhoAmI, trustme.CA.from_pem(pem, private).issue_cert("127.0.0.1")) as server:
        with (
            socket.create_connection(server.server_address) as plain,
            pytest.raises(ssl.SSLError, match="usage"),
        ):
            as_in_python_3_13(cadata=pem.decode()).wrap_socket(plain, server_hostname="127.0.0.1")
        address = f"https://127.0.0.1:{server.server_port}"
        configure(cluster={"server": address, "certificate-authority-data": encoded(pem)})
        assert who() == ["Bearer t"]


def test_the_kubeconfigs_proxy_comes_before_the_environments(configure, monkeypatch):
    with serving(Proxy) as proxy:
        proxy.target, address = configure.port, f"127.0.0.1:{proxy.server_port}"
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:wrong@{address}")
        configure()
        with pytest.raises(KubeApiError, match="the proxy refused the connection: 407") as failure:
            who()
        assert not failure.value.was_sent
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (who(), proxy.asked) == (["Bearer t"], set())
        configure(cluster={"proxy-url": f"http://me:pw@{address}", "tls-server-name": "api.test"})
        assert (who(), proxy.asked) == (["Bearer t"], {f"127.0.0.1:{configure.port}"})


def test_a_socks_proxy_is_given_the_servers_name(configure):
    with serving(SocksProxy) as proxy:
        proxy.target = configure.port
        configure(
            cluster={"server": "https://api.test", "proxy-url": f"socks5://127.0.0.1:{proxy.server_port}"}
        )
        assert (who(), proxy.asked) == (["Bearer t"], {b"api.test"})


def test_a_worker_in_a_pod_uses_its_service_account(configure, tmp_path, monkeypatch):
    for name, text in {"token": b"mine", "namespace": b"ops", "ca.crt": AUTHORITY.cert_pem.bytes()}.items():
        (tmp_path / name).write_bytes(text)
    monkeypatch.setattr("vecsched.worker.kubernetes.kubeconfig._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(configure.port))
    assert (who(), Api(None).namespace) == (["Bearer mine"], "ops")


@pytest.mark.parametrize(
    ("user", "cluster", "complaint"),
    [
        ({"exec": {"apiVersion": "v2", "command": "./x"}}, {}, f'apiVersion "v2" is unknown. Write {V1}'),
        ({"exec": {"apiVersion": V1, "command": "./x", "interactiveMode": "Always"}}, {}, "nobody to ask"),
        ({"exec": {"apiVersion": V1}}, {}, 'the user "a" is not valid .*`command`'),
        ({"auth-provider": {"name": "oidc"}}, {}, "auth-provider is not supported"),
        ({"token": "secret", "as-groups": ["a"]}, {}, "need a user to impersonate"),
        ({"token": ["secret"]}, {}, r"Expected `str`, got `array` - at `\$.token`"),
        ({"token": "secret\nmore"}, {}, "not one line of ASCII"),
        ({"tokenFile": "absent"}, {}, "No such file"),
        ({"client-certificate-data": encoded(b"secret")}, {}, "not an unencrypted pair"),
        (None, {"proxy-url": "me:secret@127.0.0.1"}, "proxy-url must begin with"),
        (None, {"proxy-url": "http://me:secret/@127.0.0.1"}, "the proxy is not a URL"),
        (None, {"proxy-url": "socks5://127.0.0.1:1", "tls-server-name": "a"}, "not work through a SOCKS"),
        (None, {"certificate-authority-data": "===="}, "authority is empty"),
        (None, {"server": None}, 'the cluster "a" is not valid .*`server`'),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(configure, user, cluster, complaint):
    configure(user, cluster)
    with pytest.raises(InvalidInput, match=f"kubeconfig: .*{complaint}") as refusal:
        Api(None)
    assert "secret" not in str(refusal.value)


def test_an_admin_who_impersonates_has_only_that_users_rights(plane, tmp_path, monkeypatch):
    admin = json.loads(plane.admin_kubeconfig.read_text())
    cluster, user = admin["clusters"][0]["cluster"], admin["users"][0]["user"]
    user |= {"as": "jo", "as-uid": "7", "as-user-extra": {"example.com/scope": ["a", "b"]}}
    monkeypatch.setenv("KUBECONFIG", str(write_config(tmp_path, cluster, user)))
    with pytest.raises(KubeApiError, match='User "jo" cannot get'):
        with_api(lambda api: api.get(NODES, "a"))
    write_config(tmp_path, cluster, user | {"as-groups": ["staff", "system:masters"]})
    assert with_api(lambda api: api.get(NODES, "a")) is None


def test_a_worker_runs_work_through_a_proxy_with_a_plugins_token(site, plane, tmp_path):
    client = open_site(site, plane, worker=False)
    user = plugin(tmp_path, {"token": "stale"}, {"token": plane.worker_token}, interactiveMode="Never")
    with serving(Proxy) as proxy:
        proxy.target = plane.port
        cluster = {
            # The certificate is not for this name, and nothing but the proxy leads to the server.
            "server": f"https://localhost:{proxy.server_port}",
            "tls-server-name": "127.0.0.1",
            "proxy-url": f"http://me:pw@127.0.0.1:{proxy.server_port}",
            "certificate-authority": str(plane.folder / "ca.crt"),
        }
        start_worker(site, plane, kubeconfig=write_config(tmp_path, cluster, user))
        submit(client, "a")
        reaches(client, "a", "running")
    assert len(runs(tmp_path)) == 2

"""As much of HCP Terraform as an engine needs, on loopback. A remote run is the real engine, in a folder."""

import base64
import io
import json
import re
import ssl
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


def resource(kind, name, attributes, **related):
    links = {
        key.replace("_", "-"): {"data": {"type": kind, "id": id_}} for key, (kind, id_) in related.items()
    }
    return {"type": kind, "id": name, "attributes": attributes, "relationships": links}


class Hcp:
    def __init__(self, folder, mode):
        self.folder, self.mode, self.has_vcs = folder, mode, False
        self.states, self.uploads, self.runs, self.locked = {}, [], [], set()
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server.server_port}"
        (folder / "cli.tfrc").write_text(f'credentials "{self.host}" {{ token = "made-up" }}')
        self.env = {"SSL_CERT_FILE": str(folder / "ca.pem"), "TF_CLI_CONFIG_FILE": str(folder / "cli.tfrc")}
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def settings(self, workspaces, block="cloud"):
        return f'terraform {{\n {block} {{\n hostname = "{self.host}"\n organization = "acme"\n workspaces {{ {workspaces} }}\n}}\n}}\n'

    def _handler(hcp):
        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                found = hcp._route(f"{self.command} {self.path.removeprefix('/api/v2')}", body)
                data = found if isinstance(found, bytes) else json.dumps(found or {}).encode()
                self.send_response(404 if found is None else 200)
                self.send_header("Content-Type", "application/json")
                self.send_header("TFP-API-Version", "2.6")
                self.send_header("Content-Length", len(data))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_PATCH = answer

            def log_message(self, *arguments):
                pass

        return Handler

    def _route(self, request, body):
        def given():
            return json.loads(body)["data"]

        routes = {
            r"GET /.well-known/terraform.json": lambda: dict.fromkeys(("tfe.v2", "tfe.v2.1"), "/api/v2/"),
            r"GET /ping": lambda: b"",
            r"GET /organizations/acme/entitlement-set": lambda: {
                "data": resource("entitlement-sets", "e", {"operations": True})
            },
            r"GET /organizations/acme/workspaces": lambda: {
                "data": [self._workspace(name)["data"] for name in ("net", "app")],
                "meta": {"pagination": {"current-page": 1, "total-pages": 1}},
            },
            r"GET /organizations/acme/workspaces/(\w+)": self._workspace,
            r"GET /workspaces/ws-(\w+)": self._workspace,
            r"POST /workspaces/ws-(\w+)/actions/lock": lambda name: (
                self.locked.add(name) or self._workspace(name)
            ),
            r"POST /workspaces/ws-(\w+)/actions/unlock": lambda name: (
                self.locked.discard(name) or self._workspace(name)
            ),
            r"GET /workspaces/ws-(\w+)/current-state-version": lambda name: (
                self._state(name) if name in self.states else None
            ),
            r"POST /workspaces/ws-(\w+)/state-versions": lambda name: self._state(
                name, given()["attributes"].get("state")
            ),
            r"GET /state-versions/sv-(\w+)": self._state,
            r"GET /state/(\w+)": self.states.get,
            r"PUT /state/(\w+)": lambda name: self.states.update({name: body}) or b"",
            r"PUT /json-state": lambda: b"",
            r"POST /workspaces/ws-\w+/configuration-versions|GET /configuration-versions/cv": lambda: {
                "data": resource(
                    "configuration-versions",
                    "cv",
                    {"status": "uploaded", "upload-url": f"https://{self.host}/upload"},
                )
            },
            r"PUT /upload": lambda: self.uploads.append(body) or b"",
            r"POST /runs": lambda: self._start(given()),
            r"GET /runs/run-(\d+)": lambda number: self._run(int(number)),
            r"GET /runs/run-\d+/run-events": lambda: {"data": []},
            r"POST /runs/run-(\d+)/actions/apply": lambda number: self._apply(self.runs[int(number)]),
            r"GET /(plans|applies)/(\d+)": lambda kind, number: {"data": self._step(kind, int(number))},
            r"GET /plans/(\d+)/json-output": lambda number: (
                self._engine(self.runs[int(number)], "show", "-json", "saved").stdout
            ),
            r"GET /log/(plans|applies)/(\d+)": lambda kind, number: (
                b"" if "offset=0" not in request else b"\x02%b\x03" % self.runs[int(number)][kind]
            ),
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, request.partition("?")[0]):
                return route(*found.groups())
        return None

    def _workspace(self, name):
        attributes = {"name": name, "execution-mode": self.mode, "operations": self.mode == "remote"}
        attributes |= {"terraform-version": "latest", "tag-names": ["team"], "locked": name in self.locked}
        attributes["permissions"] = {"can-queue-run": True, "can-queue-apply": True, "can-update": True}
        if self.has_vcs:
            attributes["vcs-repo"] = {"identifier": "acme/infra"}
        return {"data": resource("workspaces", f"ws-{name}", attributes)}

    def _state(self, name, encoded=None):
        if encoded:
            self.states[name] = base64.b64decode(encoded)
        urls = dict.fromkeys(
            ("hosted-state-download-url", "hosted-state-upload-url"), f"https://{self.host}/state/{name}"
        )
        urls["hosted-json-state-upload-url"] = f"https://{self.host}/json-state"
        return {"data": resource("state-versions", f"sv-{name}", urls)}

    def _engine(self, run, *arguments):
        return subprocess.run(["terraform", *arguments], cwd=run["folder"], capture_output=True)

    def _start(self, data):
        name = data["relationships"]["workspace"]["data"]["id"].removeprefix("ws-")
        run = {
            "workspace": name,
            "folder": self.folder / f"run{len(self.runs)}",
            "status": "planned_and_saved",
        }
        with tarfile.open(fileobj=io.BytesIO(self.uploads[-1])) as upload:
            upload.extractall(run["folder"], filter="data")
        (run["folder"] / "z_override.tf").write_text('terraform {\n backend "local" {}\n}')
        (run["folder"] / "run.auto.tfvars").write_text(
            "".join(f"{v['key']} = {v['value']}\n" for v in data["attributes"].get("variables") or ())
        )
        self._engine(run, "init")
        if name in self.states:
            (run["folder"] / "terraform.tfstate").write_bytes(self.states[name])
        flags = ["-destroy"] * bool(data["attributes"].get("is-destroy"))
        planned = self._engine(run, "plan", "-no-color", "-detailed-exitcode", "-out=saved", *flags)
        assert planned.returncode != 1, planned.stderr
        self.runs.append(run | {"plans": planned.stdout, "has_changes": planned.returncode == 2})
        if planned.returncode == 0:
            self.runs[-1]["status"] = "planned_and_finished"
        return self._run(len(self.runs) - 1)

    def _apply(self, run):
        run |= {"applies": self._engine(run, "apply", "-no-color", "saved").stdout, "status": "applied"}
        self.states[run["workspace"]] = (run["folder"] / "terraform.tfstate").read_bytes()
        return b""

    def _step(self, kind, number):
        attributes = {"status": "finished", "log-read-url": f"https://{self.host}/log/{kind}/{number}"}
        return resource(kind, str(number), attributes | {"has-changes": self.runs[number]["has_changes"]})

    def _run(self, number):
        run = self.runs[number]
        attributes = {"status": run["status"], "has-changes": run["has_changes"]}
        attributes["actions"] = {"is-confirmable": run["status"] == "planned_and_saved"}
        related = {
            "plan": ("plans", str(number)),
            "apply": ("applies", str(number)),
            "workspace": ("workspaces", f"ws-{run['workspace']}"),
        }
        included = [self._step("plans", number), self._workspace(run["workspace"])["data"]]
        return {"data": resource("runs", f"run-{number}", attributes, **related), "included": included}

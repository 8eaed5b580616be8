"""The real client against a small hub of our own on the loopback address."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants, file_download

from denoise_cli import DenoiseError, Denoiser
from denoise_cli.models import manifest
from tests.tools import add_noise, files_under, save_pairs

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=None, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_GET(self):
        repositories = self.server.repositories
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") != "Bearer good":
            return self.reply(401, X_Error_Message="Invalid credentials in Authorization header")
        if self.path == "/api/validate-yaml":
            return self.reply(200)
        if self.path == "/api/repos/create":
            wish = json.loads(body)
            name = f"{wish['organization']}/{wish['name']}"
            status = 409 if name in repositories else 200
            repositories.setdefault(
                name, {"private": wish.get("private") or wish.get("visibility") == "private", "files": {}}
            )
            return self.reply(status, {"url": f"{constants.ENDPOINT}/{name}"})
        name, action, rest = re.match(r"(?:/api/models)?/([^/]+/[^/?]+)/?([a-z]*)/?([^?]*)", self.path).groups()
        if name not in repositories:
            return self.reply(404, X_Error_Code="RepoNotFound")
        files = repositories[name]["files"]
        if action == "preupload":
            return self.reply(
                200,
                {"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]]},
            )
        if action == "commit":
            sent = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            files |= {file["path"]: base64.b64decode(file["content"]) for file in sent}
            return self.reply(200, {"commitOid": COMMIT, "commitUrl": f"{constants.ENDPOINT}/{name}/commit/{COMMIT}"})
        if action != "resolve":
            return self.reply(200, {"id": name, "sha": COMMIT, "private": repositories[name]["private"]})
        revision, file = rest.split("/", 1)
        if revision not in ("main", "v1", COMMIT):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if file not in files:
            return self.reply(404, X_Error_Code="EntryNotFound")
        return self.reply(200, files[file], X_Repo_Commit=COMMIT, ETag=f'"{hashlib.sha256(files[file]).hexdigest()}"')

    do_HEAD = do_POST = do_GET


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny_model):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    files = {"model.safetensors": tiny_model.read_bytes(), "other.safetensors": b"not ours"}
    server.repositories = {
        "lab/open": {"private": False, "files": files | {"sub/w.safetensors": tiny_model.read_bytes()}}
    }
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
    monkeypatch.setenv("HF_TOKEN", "good")
    assert file_download.hf_hub_url("a/b", "c").startswith(address)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    server.unplug = lambda: (server.shutdown(), server.server_close())
    yield server
    server.unplug()


@pytest.mark.parametrize("address", ["hf://lab/open", "hf://lab/open@v1", f"hf://lab/open@{COMMIT}/sub/w.safetensors"])
def test_weights_download_and_then_work_offline(address, hub, tiny_model):
    noisy = add_noise(np.full((16, 16), 100))
    assert np.array_equal(Denoiser(address)(noisy), Denoiser(tiny_model)(noisy))
    hub.unplug()
    assert np.array_equal(Denoiser(address)(noisy), Denoiser(tiny_model)(noisy))


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://lab/none", "no such repository"),
        ("hf://lab/open@v9", "no such revision"),
        ("hf://lab/open/x.safetensors", "no such file"),
        ("hf://lab/open/other.safetensors", "not a denoise weights file"),
        ("hf://lab", "hf://owner/repo"),
        ("hf://lab/open", "refused the token"),
        ("hf://lab/open", "cannot be reached"),
    ],
)
def test_each_failure_is_one_line(address, cause, hub, cli, monkeypatch):
    if "token" in cause:
        monkeypatch.setenv("HF_TOKEN", "bad")
    if "reached" in cause:
        hub.unplug()
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits between its retries.
    for command in (["export", address, "-o", "out"], ["push", "diffusion", "lab/new"])[
        : 1 + (address == "hf://lab/open")
    ]:
        result = cli("models", *command)
        assert result.code and len(result.lines) == 1 and cause in result.err


def test_a_manifest_entry_on_the_hub_is_pinned(hub, monkeypatch, tiny_model):
    for digest in (manifest.sha256_of(tiny_model), "0" * 64):
        entry = manifest.WeightsEntry("far", "unet", "", f"hf://lab/open@{COMMIT}/model.safetensors", digest, "MIT", 1)
        monkeypatch.setattr(manifest, "read_manifest", lambda entry=entry: {"far": entry})
        if digest.strip("0"):
            assert manifest.find_weights("far").read_bytes() == tiny_model.read_bytes()
    with pytest.raises(DenoiseError, match="SHA-256"):
        manifest.find_weights("far")


def test_a_push_is_private_and_names_nothing_local(hub, cli, photo, tiny_model, tmp_path):
    save_pairs("secret-pictures", photo)
    cli("train", "--pairs", "secret-pictures", "--init", tiny_model, "--steps", 1, "--crop", 16, "-o", "secret-run")
    address = cli("models", "push", "secret-run", "lab/mine", "--json").json["model"]
    pushed = hub.repositories["lab/mine"]
    assert pushed["private"] and sorted(pushed["files"]) == ["README.md", "model.safetensors"]
    for content in pushed["files"].values():
        assert not any(word.encode() in content for word in ("secret", "tiny", tmp_path.parent.name, "0.png"))
    assert manifest.find_weights(address).read_bytes() == Path("secret-run/model.safetensors").read_bytes()


def test_a_public_repository_has_to_be_asked_for(hub, cli):
    assert "is public" in cli("models", "push", "diffusion", "lab/open").err
    assert "README.md" not in hub.repositories["lab/open"]["files"]
    assert (
        cli("models", "push", "diffusion", "lab/new", "--public").code == 0
        and not hub.repositories["lab/new"]["private"]
    )


def test_an_export_credits_the_data_and_replaces_nothing(cli):
    assert cli("models", "export", "diffusion", "-o", "out").code == 0
    assert (
        files_under("out") == ["README.md", "model.safetensors"] and "Cloudinary" in Path("out/README.md").read_text()
    )
    assert cli("models", "export", "ensemble", "-o", "out").code == 2
    assert [entry["name"] for entry in cli("models", "--json").json["models"]] == ["diffusion", "ensemble"]

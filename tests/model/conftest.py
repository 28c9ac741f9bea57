"""Real Ollama and llama.cpp servers on loopback, with a tiny model imported from Hugging Face."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from support.runs import until

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ollama")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def ollama(folder):
    """Yield the server's URL. Its model is named `smol`."""
    from huggingface_hub import snapshot_download

    assert shutil.which("ollama"), "put ollama on PATH"
    cached = snapshot_download(
        WEIGHTS, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*"
    )
    shutil.copytree(cached, folder / "smol")
    shutil.copy(Path(__file__).with_name("Modelfile"), folder)
    host = f"127.0.0.1:{free_port()}"
    environment = {**os.environ, "HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    quietly = {
        "env": environment,
        "cwd": folder,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen(["ollama", "serve"], **quietly) as server:
        try:
            until(lambda: subprocess.run(["ollama", "list"], **quietly).returncode == 0)
            subprocess.run(["ollama", "create", "smol"], check=True, **quietly)
            yield f"http://{host}"
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def llama_cpp(ollama, folder):
    """Yield the server's URL. It serves the GGUF file that Ollama made of the weights."""
    assert shutil.which("llama-server"), "put llama-server on PATH"
    models = folder / ".ollama/models"
    layers = json.loads(next(models.glob("manifests/**/smol/latest")).read_text())["layers"]
    digest = next(layer["digest"] for layer in layers if layer["mediaType"].endswith(".model"))
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        *("llama-server", "--offline", "--host", "127.0.0.1", "--port", str(port)),
        *("-m", models / "blobs" / digest.replace(":", "-"), "-c", "2048", "-np", "1", "-t", "2"),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("tools.jinja")),
    ]

    def is_ready():
        assert server.poll() is None, (folder / "llama.log").read_text()[-2000:]
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    with (
        (folder / "llama.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            until(is_ready, 120)
            yield url
        finally:
            server.terminate()

"""A real Ollama server on loopback, with a tiny model imported from Hugging Face."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.runs import until

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """Yield the server's URL. Its model is named `smol`."""
    from huggingface_hub import snapshot_download

    assert shutil.which("ollama"), "put ollama on PATH"
    folder = tmp_path_factory.mktemp("ollama")
    cached = snapshot_download(
        WEIGHTS, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*"
    )
    shutil.copytree(cached, folder / "smol")
    shutil.copy(Path(__file__).with_name("Modelfile"), folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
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

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from skimage import data

from denoise_cli import Denoiser
from denoise_cli.cli.app import run
from denoise_cli.models.checkpoint import save_network
from tests.tools import random_network


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        document = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(code=code, out=out, err=err, json=document, lines=err.splitlines())

    yield call
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def denoiser():
    return Denoiser()


@pytest.fixture(scope="session")
def photo():
    pixels = np.array(data.chelsea()[40:232, 120:376])
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_network(random_network("unet"), path)
    return path


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the shared test data is not beside this checkout")
    return folder

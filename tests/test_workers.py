"""Two CPU workers under torchrun, on the loopback address."""

import json
import socket
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from denoise_cli.training.examples import Examples
from denoise_cli.training.feeding import Batches
from denoise_cli.training.recipe import make_recipe, read_recipe
from tests.tools import files_under, save, save_pairs, spawn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(folder, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*launch, f"--master-port={port}", "-m", "denoise_cli"]
    result = spawn(
        *arguments, "--device", "cpu", "--json", command=command, cwd=folder, env={"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_batch_is_shared_out(tmp_path, photo):
    for index in range(5):
        save(tmp_path / f"in/{index}.png", photo[:32, :32])
    summary = torchrun(tmp_path, "in", "-o", "out")
    assert (summary["done"], summary["skipped"]) == (5, 0) and files_under(tmp_path / "out") == files_under(
        tmp_path / "in"
    )


def test_two_workers_train_as_one_does_on_their_joint_batch(tmp_path, photo, cli):
    save_pairs(tmp_path / "pairs", photo)
    command = [
        "train",
        "--pairs",
        "pairs",
        "--init",
        "diffusion",
        "--steps",
        2,
        "--batch",
        8,
        "--crop",
        16,
        "--precision",
        "fp32",
    ]
    assert torchrun(tmp_path, *command, "-o", "two")["steps"] == 2
    assert cli(*command, "--device", "cpu", "-o", "one").code == 0
    one, two = (load_file(tmp_path / run / "state.safetensors") for run in ("one", "two"))
    for name in (name for name in one if name.endswith("momentum")):
        assert (one[name] - two[name]).norm() < 0.02 * one[name].norm()


def test_workers_split_each_batch_between_them(photo):
    recipe = make_recipe(read_recipe("diffusion"), {"batch": 16, "crop": 16})
    examples = Examples(recipe, {"clean": [np.array(photo)]}, 16, 4)
    workers = [Batches(examples, 0, rank, count) for rank, count in ((0, 1), (0, 2), (1, 2))]
    for whole, *parts in zip(*(batches[7, batches.places] for batches in workers), strict=True):
        assert torch.equal(whole, torch.cat(parts))

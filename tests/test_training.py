import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from safetensors.torch import load_file

from denoise_cli import Denoiser
from denoise_cli.models.checkpoint import read_tensors
from denoise_cli.training import objective
from denoise_cli.training.library import Library
from denoise_cli.training.optimizers import orthogonalise
from denoise_cli.training.recipe import make_recipe, read_recipe, recipe_names
from denoise_cli.training.run import Run
from denoise_cli.training.self_taught import resampled
from denoise_cli.training.trainer import Trainer
from tests.tools import ACCELERATORS, add_noise, files_under, psnr, save, save_pairs, spawn

QUICK = ["--batch", 4, "--crop", 16]


@pytest.fixture
def data(cli, photo):
    save_pairs("pairs", photo)
    return ["--clean", "pairs/clean", "--pairs", "pairs", *QUICK]


@pytest.fixture(autouse=True)
def no_plots(request, monkeypatch):
    if "plots" not in request.node.name:
        monkeypatch.setattr(Run, "write_reports", lambda *arguments: None)


def test_with_no_data_it_says_so_and_writes_weights_plots_and_a_log(cli):
    result = cli("train", "--steps", 2, *QUICK, "-o", "run")
    assert result.code == 0 and "generated pictures" in result.err
    assert files_under("run") == [
        "curves.png",
        "metrics.csv",
        "model.safetensors",
        "samples.png",
        "settings.json",
        "state.safetensors",
    ]
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 4
    assert Denoiser("run")(np.zeros((5, 5), np.uint8)).shape == (5, 5)


def test_fine_tuning_learns_a_new_noise(cli, photo):
    def striped(clean):
        return (clean + np.array([18, 0, -18])[np.arange(clean.shape[1]) % 3, None]).clip(0, 255).astype(np.uint8)

    for index in range(3):
        clean = photo[48 * index : 48 * index + 48]
        save(f"mine/clean/{index}.png", clean), save(f"mine/noisy/{index}.png", striped(clean))
    assert cli("train", "--pairs", "mine", "--init", "diffusion", "--steps", 40, "--crop", 32, "-o", "run").code == 0
    before, after = (psnr(Denoiser(model)(striped(photo[144:])), photo[144:]) for model in ("diffusion", "run"))
    assert after > before + 2


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_runs(name, cli, data):
    result = cli("train", "--recipe", name, "--steps", 2, *data, "-o", "run", "--json")
    assert result.json["steps"] == 2
    recipe = json.loads(Path("run/settings.json").read_text())["recipe"]
    assert all(module not in name for module in recipe["network"].get("modules", []))


def test_a_file_that_is_named_twice_is_not_both_trained_on_and_held_out(cli, data):
    twice = ["--clean", Path("pairs/clean").absolute(), "pairs/clean/0.png", "--pairs", "pairs"]
    result = cli("train", "--steps", 1, *data, *twice, "-o", "run")
    assert "clean: 2 to train on, 1 held out; pairs: 2 to train on, 1 held out" in " ".join(result.err.split())


def test_a_taught_network_keeps_its_teachers_survey(cli, data):
    assert cli("train", "--recipe", "ensemble-taught", "--steps", 2, *data, "-o", "run").code == 0
    state = load_file("run/state.safetensors")
    for name, value in Denoiser().network.surveyor.state_dict().items():
        assert torch.equal(state[f"network/surveyor.{name}"], value)
    assert state["network/merge.weight"].any()


def test_the_papers_recipes_are_as_published():
    diffusion, ensemble = (make_recipe(read_recipe(f"{name}-paper"), {}) for name in ("diffusion", "ensemble"))
    assert (diffusion.loss, diffusion.optimizer, diffusion.learning_rate) == ("charbonnier", "adam", 2e-4)
    assert (diffusion.batch, diffusion.crop, diffusion.steps, diffusion.interpolated) == (32, 256, 500_000, 1)
    assert (ensemble.loss, ensemble.learning_rate, ensemble.sigmas) == ("l1+ssim", 1e-4, [15, 25, 50])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("learning_rte = 1", "learning_rte"),
        ('batch = "8"', "batch"),
        ("crop = 20", "crop"),
        ('loss = "l3"', "loss"),
        ("[noise]\nrain = 1", "rain"),
        ("[network]\ndepth = 1", "depth"),
        ("[network]\nwidths = [8]", "network"),
        ("batch 8", "line 2"),
    ],
)
def test_a_wrong_recipe_is_named(text, named, cli):
    Path("r.toml").write_text(f'base = "diffusion"\n{text}')
    result = cli("train", "--recipe", "r.toml", "-o", "run")
    assert (result.code, len(result.lines)) == (2, 1) and named in result.err and not Path("run").exists()


def test_flags_win_over_a_recipe_file_as_windows_saves_it(cli, data):
    Path("r.toml").write_bytes(b"\xef\xbb\xbfminutes = 99\r\nseed = 3\r\nbatch = 64\r\n")
    assert cli("train", "--recipe", "r.toml", "--steps", 1, *data, "-o", "run").code == 0
    recipe = json.loads(Path("run/settings.json").read_text())["recipe"]
    assert (recipe["seed"], recipe["batch"], recipe["minutes"]) == (3, 4, 0)


@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_ten_steps_equal_five_a_resume_and_five(how, cli, data, monkeypatch):
    command = ["train", "--steps", 10, *data, "--noisy", "pairs/noisy", "--init", "diffusion", "--device", "cpu"]
    assert cli(*command, "-o", "whole").code == 0
    step = Trainer._step

    def stopping(self, *arguments):
        loss = step(self, *arguments)
        if self.state.step == 4:
            if how == "kill":
                raise KeyboardInterrupt
            signal.raise_signal(signal.SIGINT)
        return loss

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", stopping)
        assert cli(*command, "-o", "broken").code == 130
    short = ["train", "--resume", "broken", "--device", "cpu"]
    assert cli(*(short if how == "kill" else [*command, "-o", "broken", "--resume"])).code == 0
    for name in ("state", "model"):
        torch.testing.assert_close(
            *(load_file(f"{run}/{name}.safetensors") for run in ("whole", "broken")), atol=0, rtol=0
        )


@pytest.mark.parametrize("place", [".", "format-2", "format-3"])
def test_a_stored_run_resumes(place, cli):
    shutil.copytree(Path(__file__).parent / "stored" / place / "run", "run")
    assert cli("train", "--resume", "run", "--steps", 3, "--json").json["steps"] == 3


def test_weights_of_format_1_can_be_fine_tuned(cli, data):
    assert cli("train", "--init", Path(__file__).parent / "stored/unet.safetensors", "--steps", 1, *data).code == 0


def test_a_run_is_never_overwritten_nor_changed_by_resuming(cli, data):
    cli("train", "--steps", 1, *data, "-o", "run")
    before = Path("run/state.safetensors").read_bytes()
    for arguments in (
        ["-o", "run"],
        ["-o", "pairs"],
        ["--resume", "run", "--batch", 8],
        ["--resume", "pairs"],
        ["--resume", "run", "--init", "ensemble"],
    ):
        result = cli("train", "--steps", 2, *arguments)
        assert (result.code, len(result.lines)) == (2, 1)
    assert Path("run/state.safetensors").read_bytes() == before


def test_a_nan_loss_stops_the_run_and_the_last_good_checkpoint_survives(cli, data, monkeypatch):
    factors = iter([1, 1, 1, np.nan])
    loss = objective.LOSSES["psnr"]
    monkeypatch.setitem(objective.LOSSES, "psnr", lambda *crops: loss(*crops) * next(factors))
    result = cli("train", "--steps", 10, *data, "-o", "run", "--quiet")
    assert (result.code, len(result.lines)) == (1, 1) and "loss turned NaN or infinite at step 4" in result.err
    assert all(t.isfinite().all() for name in ("state", "model") for t in load_file(f"run/{name}.safetensors").values())


@pytest.mark.parametrize("device", ["cpu", *ACCELERATORS])
@pytest.mark.parametrize("model", ["diffusion", "ensemble"])
def test_training_in_bf16_gives_the_loss_of_fp32(device, model, cli, data):
    losses = []
    for precision in ("fp32", "bf16"):
        cli(
            "train", "--init", model, "--steps", 1, *data, "--device", device, "--precision", precision, "-o", precision
        )
        losses.append(read_tensors(Path(precision, "state.safetensors"))[1]["state"]["log"][-1]["loss"])
    assert losses[1] == pytest.approx(losses[0], rel=0.03)


def test_a_quiet_run_prints_nothing_even_at_exit(data):
    result = spawn("train", "--steps", 1, *data, "-o", "run", "--quiet")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_time_limit_ends_the_run(cli, data):
    assert cli("train", "--minutes", 0.01, *data, "-o", "run", "--json").json["seconds"] >= 0.6


def test_sidds_layout_stacks_and_noisy_pictures_mix(cli, photo):
    for index in range(2):
        save(f"sidd/Data/{index}/{index}_GT_SRGB_010.PNG", photo, format="PNG")
        save(f"sidd/Data/{index}/{index}_NOISY_SRGB_010.PNG", add_noise(photo), format="PNG")
    tifffile.imwrite("stack.tif", photo.transpose(2, 0, 1).astype(np.uint16) * 9, photometric="minisblack")
    save("noisy/white.png", add_noise(photo))
    save("noisy/coarse.png", add_noise(photo[::2, ::2]).repeat(2, 0).repeat(2, 1))
    result = cli(
        "train", "--pairs", "sidd", "--clean", "stack.tif", "--noisy", "noisy", "--steps", 4, *QUICK, "-o", "run"
    )
    assert result.code == 0
    assert all(
        f"{kind} to train on, 1 held out" in result.err
        for kind in ("clean: 2", "pairs: 1", "independent: 1", "correlated: 1")
    )


def test_resampled_noise_is_the_pictures_own_even_where_the_model_missed_it():
    rng = np.random.default_rng(0)
    clean = torch.linspace(0.3, 0.7, 128).expand(3, 128, -1)
    impulses = torch.from_numpy(rng.random((128, 128)) < 0.05) * 0.25
    noisy, target = resampled(rng, clean + impulses, clean + impulses / 2)
    struck = (noisy - target) > 0.15
    assert 0.03 < struck.float().mean() < 0.07 and torch.equal(struck[0], struck[2])


def test_faulty_pairs_are_reported_before_anything_is_written(cli, data, photo):
    save("pairs/noisy/1.png", photo)
    result = cli("train", *data, "-o", "run")
    assert result.code == 1 and "differ in size" in result.err and not Path("run").exists()


@pytest.mark.parametrize(("files", "planes"), [(1, 1), (1, 5), (2, 3), (25, 1), (400, 1)])
def test_held_out_pictures_are_never_trained_on(files, planes, tmp_path):
    rows = np.arange(files * planes * 8, dtype=np.float32).reshape(files, planes, 8, 1, 1)
    with Library(tmp_path) as library:
        for file in rows:
            library.add("clean", file)
        used, held = (np.concatenate(part).ravel().tolist() for part in library.split("clean"))
    assert held and len(used) >= len(held) and sorted(used + held) == rows.ravel().tolist()


@pytest.mark.parametrize("shape", [(16, 144), (64, 20)])
def test_muon_brings_singular_values_near_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 0, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(torch.stack([100 * matrix.flip(0), matrix]))[1] @ right.T
    assert (values - values.diag().diag()).abs().max() < 0.01 and (values.diag() - 1).abs().max() < 0.35

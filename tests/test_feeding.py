from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch

from denoise_cli.samplers import turn
from denoise_cli.training.examples import Examples
from denoise_cli.training.feeding import Batches, Pool, pooled
from denoise_cli.training.objective import Objective
from denoise_cli.training.recipe import make_recipe, read_recipe
from denoise_cli.training.replay import replayed
from tests.tools import ACCELERATORS, random_network

RECIPE = make_recipe(read_recipe("diffusion"), {"batch": 8, "crop": 16})
CPU = torch.device("cpu")


def test_a_pool_deals_only_its_latest_examples_with_both_sides_turned_alike():
    pool, rng = Pool(RECIPE, 2, 5 * 4 * 2 * 3 * 64 * 16, CPU), np.random.default_rng(0)
    noisy = torch.rand(12, 3, 64, 16, generator=torch.Generator().manual_seed(0))
    for lot in noisy.split(3):
        pool.add(lot, lot + 1)
    turned = [turn(noisy.unflatten(2, (4, 16)), index).flatten(2, 3) for index in range(8)]
    seen = set()
    for _ in range(200):
        dealt, clean, *_ = pool.deal(rng)
        assert torch.equal(clean, dealt + 1)
        seen |= {(i, j) for i in range(8) for j in range(12) if torch.equal(turned[i][j], dealt[0])}
    assert seen == {(i, j) for i in range(8) for j in range(7, 12)}


@pytest.mark.parametrize("pictures", [1, 2, 16])
def test_a_pool_keeps_the_recipes_share_of_inner_steps(pictures):
    pool, rng = Pool(RECIPE, pictures, 0, CPU), np.random.default_rng(0)
    pool.add(*torch.zeros(2, pictures, 3, 64, 16))
    alphas = torch.stack([pool.deal(rng)[2] for _ in range(1000)])
    assert (alphas < 1).float().mean() == pytest.approx(RECIPE.interpolated, abs=0.03)
    assert set((alphas < 1).nonzero()[:, 1].tolist()) == set(pool.inner.tolist())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_helpers_share_the_data_and_keep_new_examples_coming(photo, monkeypatch):
    monkeypatch.setattr(Examples, "__reduce_ex__", lambda *_: pytest.fail("the data was copied"))
    batches = Batches(Examples(RECIPE, {"clean": [np.array(photo)]}, 16, 4), 0, 0, 1)
    first = batches[5, batches.places][0].double().sum((1, 2, 3))
    with closing(pooled(batches, 5, CPU, 10**7, 1)) as feed:
        sums = (noisy.double().sum((1, 2, 3)) for noisy, *_ in feed)
        torch.testing.assert_close(next(sums).sort().values, first.sort().values)
        assert any((later[0] - first).abs().min() > 1e-3 for later in islice(sums, 100_000))


def test_listing_a_picture_at_the_noisy_end_as_inner_changes_nothing():
    objective = Objective(random_network("unet"), RECIPE, torch.float32)
    batch = (*torch.rand(2, 3, 3, 64, 16), torch.tensor([0.4, 1, 1]))
    torch.testing.assert_close(objective(*batch, torch.arange(2)), objective(*batch))


@pytest.mark.skipif("cuda" not in ACCELERATORS, reason="needs CUDA")
def test_a_replayed_step_follows_new_examples_and_new_weights():
    network = random_network("unet").cuda()

    def gradient(*batch):
        network.zero_grad()
        Objective(network, RECIPE, torch.float32)(*batch).backward()
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    replay = replayed(gradient)
    for _ in range(3):
        batch = [x.cuda() for x in (*torch.rand(2, 2, 3, 64, 16), torch.tensor([0.4, 1]), torch.arange(1))]
        assert (replay(*batch) - gradient(*batch)).norm() < 0.01 * gradient(*batch).norm()
        network.tail.weight.data.mul_(2)

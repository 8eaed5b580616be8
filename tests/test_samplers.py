import pytest
import torch

from denoise_cli.samplers import SAMPLERS, TURNS, diffuse, turn, turning

NOISY = torch.rand(1, 3, 6, 9, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def network(x, alpha):
    return torch.sin(3 * x) * alpha + 0.3 * x.roll(1, -1)


def algorithm_2(x_T, T):
    x = x_T
    for t in range(T, 0, -1):
        alpha = (t - 1) / T
        x = (1 - alpha) * network(x, t / T) + alpha * x_T
    return x


def algorithm_3(x_T, T):
    x = x_T
    for t in range(T, 0, -1):
        alpha, before = t / T, (t - 1) / T
        estimate = network(x, t / T)
        x = x - ((1 - alpha) * estimate + alpha * x_T) + ((1 - before) * estimate + before * x_T)
    return x


@pytest.mark.parametrize("steps", [1, 2, 4, 7, 70])
@pytest.mark.parametrize(("name", "paper"), [("origin", algorithm_2), ("improved", algorithm_3)])
def test_samplers_follow_the_paper(name, paper, steps):
    torch.testing.assert_close(SAMPLERS[name](network, NOISY, steps), paper(NOISY, steps))


@pytest.mark.parametrize("name", SAMPLERS)
def test_one_step_is_direct_and_a_perfect_network_gives_the_clean_picture(name):
    torch.testing.assert_close(SAMPLERS[name](network, NOISY, 1), network(NOISY, 1.0))
    clean = NOISY.flip(-1)
    torch.testing.assert_close(SAMPLERS[name](lambda x, alpha: clean, NOISY, 5), clean)


def test_the_forward_process_runs_from_clean_to_noisy():
    assert [float(diffuse(torch.tensor(2.0), torch.tensor(6.0), alpha)) for alpha in (0, 0.25, 1)] == [2, 3, 6]


def test_the_eight_turns_differ_and_are_undone():
    assert len({tuple(turn(NOISY, index).flatten().tolist()) for index in TURNS}) == 8
    estimate = turning(lambda x, alpha: 2 * x)
    assert all(torch.equal(estimate(NOISY, 1.0), 2 * NOISY) for _ in range(10))

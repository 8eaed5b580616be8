import numpy as np

from denoise_cli.tiling import plan_tiles, round_up, sample_grid


def test_centres_cover_once_and_windows_are_aligned_and_reach_far_enough():
    rng = np.random.default_rng(0)
    for _ in range(300):
        height, width, side, reach = (int(n) for n in rng.integers([1, 1, 16, 0], [300, 300, 200, 70]))
        multiple = int(rng.choice([1, 8, 16]))
        covered = np.zeros((height, width), int)
        for tile in plan_tiles(height, width, side, reach, multiple):
            covered[tile.centre] += 1
            for window, centre, kept, length in zip(tile.window, tile.centre, tile.kept, (height, width), strict=True):
                assert window.start % multiple == window.stop % multiple == centre.start % multiple == 0
                assert 0 <= window.start <= max(0, centre.start - reach)
                assert min(centre.stop + reach, length) <= window.stop <= round_up(length, multiple)
                assert (window.start + kept.start, window.start + kept.stop) == (centre.start, centre.stop)
                assert centre.stop - centre.start <= side
        assert (covered == 1).all()


def test_the_survey_takes_whole_blocks_from_inside_the_picture():
    rng = np.random.default_rng(0)
    for height, width in (10 ** rng.uniform(0, 4.5, (200, 2))).astype(int).tolist():
        rows, columns = sample_grid(height, width, 16, 400)
        assert len(rows) % 16 == len(columns) % 16 == 0
        assert 256 <= len(rows) * len(columns) <= 400 * 256
        assert rows.max() < height and columns.max() < width

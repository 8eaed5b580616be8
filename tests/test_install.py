import shutil
import sys

import pytest

from tests.tools import ROOT, add_noise, load, psnr, save, spawn

OFFLINE = """
import sys
sys.path.insert(0, "site")
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the network was used")
sys.addaudithook(refuse)
from importlib.metadata import distributions
import denoise_cli
assert denoise_cli.__file__.startswith(__import__("os").path.abspath("site")), denoise_cli.__file__
(installed,) = distributions(path=["site"])
installed.entry_points["denoise"].load()()
"""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_denoises_with_no_network(origin, tmp_path, photo):
    def python(*arguments):
        result = spawn(*arguments, command=[sys.executable], cwd=tmp_path)
        assert result.returncode == 0, result.stderr

    if origin == "wheel":
        python("-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
        (source,) = tmp_path.glob("dist/*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site", source)
    save(tmp_path / "photo.png", add_noise(photo))
    python("-c", OFFLINE, "photo.png", "-o", "clean.png", "--sampler", "improved")
    assert psnr(load(tmp_path / "clean.png"), photo) > 30

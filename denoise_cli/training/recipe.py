"""How to train, as opposed to what on. A recipe is a TOML file whose keys are the fields of `Recipe`."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from denoise_cli.errors import UsageError
from denoise_cli.noise import KINDS

FOLDER = Path(__file__).parent / "recipes"
DEFAULT_RECIPES = {"unet": "diffusion", "ensemble": "ensemble"}
FINE_TUNING = {"learning_rate": 1e-3, "warmup": 10, "batch": 8, "steps": 1000, "real": 0.7}
"""What `--init` changes in the default recipe."""
SELF_TAUGHT_TUNING = {"learning_rate": 4e-4}
"""And with noisy pictures but no pairs, where the targets are only the model's own results."""


@dataclass(frozen=True)
class Recipe:
    architecture: Literal["unet", "ensemble"] = "unet"
    network: dict[str, Any] = field(default_factory=dict)
    loss: Literal["psnr", "charbonnier", "l1+ssim"] = "psnr"
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: float = 2e-3
    weight_decay: float = 0.0
    clip: float = 0.0
    picture_clip: float = 0.0
    warmup: int = 0
    decay: float = 0.0
    steps: int = 2000
    minutes: float = 0.0
    batch: int = 32
    crop: int = 64
    views: int = 1
    surveyed: int = 0
    taught: bool = False
    interpolated: float = 0.0
    own_states: bool = False
    augment: Literal["turns", "tones", "scenes"] = "turns"
    real: float = 0.5
    noise: dict[str, float] = field(default_factory=dict)
    sigmas: list[float] = field(default_factory=list)
    seed: int = 0

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, kind = getattr(self, entry.name), entry.type
            if get_origin(kind) is Literal:
                _require(value in get_args(kind), entry.name, f"one of {', '.join(get_args(kind))}")
            elif kind in (int, float):
                _require(_is_amount(value, kind), entry.name, f"a {'whole ' * (kind is int)}number from 0 up")
            else:
                plain: Any = get_origin(kind) or kind
                _require(
                    isinstance(value, plain), entry.name, {bool: "true or false", dict: "a table"}.get(plain, "a list")
                )
        for name in ("decay", "interpolated", "real"):
            _require(getattr(self, name) <= 1, name, "a share from 0 to 1")
        for name in ("steps", "batch", "crop", "views", "learning_rate"):
            _require(getattr(self, name) > 0, name, "above 0")
        _require(self.crop % 16 == 0, "crop", "a multiple of 16")
        _require(self.batch % self.views == 0, "batch", f"a multiple of views ({self.views})")
        _require(all(map(_is_amount, self.sigmas)), "sigmas", "a list of numbers from 0 up")
        for name, share in self.noise.items():
            _require(name in KINDS, f"noise.{name}", f"one of the kinds {', '.join(KINDS)}")
            _require(_is_amount(share), f"noise.{name}", "a number from 0 up")
        _require(
            bool(self.sigmas or sum(self.noise.values())), "noise", "a table with a share above 0, unless sigmas is set"
        )


def _is_amount(value: object, kind: Any = float) -> bool:
    return type(value) in (int, kind) and 0 <= value < float("inf")  # type: ignore[operator]


def _require(holds: bool, key: str, what: str) -> None:
    if not holds:
        raise UsageError(f"`{key}` must be {what}")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read_recipe(source: str) -> dict[str, Any]:
    """The keys of a bundled recipe or of a file, over those of the bundled recipe that it names as `base`."""
    path = FOLDER / f"{source}.toml" if source in recipe_names() else Path(source)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{source}: no such recipe; use a TOML file or one of {', '.join(recipe_names())}") from error
    except ValueError as error:
        raise UsageError(f"{source}: not a TOML file in UTF-8 ({error})") from error
    known = ["base", *(entry.name for entry in fields(Recipe))]
    for key in values:
        if key not in known:
            hint = "".join(f"; did you mean `{near}`?" for near in get_close_matches(key, known, 1))
            raise UsageError(f"{source}: unknown key `{key}`{hint}")
    base = values.pop("base", None)
    if base is None and not values.keys() & {"noise", "sigmas"}:  # Not whole, so it amends the usual recipe.
        base = DEFAULT_RECIPES.get(str(values.get("architecture")), DEFAULT_RECIPES["unet"])
    if base is not None and base not in recipe_names():
        raise UsageError(f"{source}: `base` must be one of {', '.join(recipe_names())}")
    return (read_recipe(base) if base else {}) | values


def make_recipe(values: Mapping[str, Any], flags: Mapping[str, Any]) -> Recipe:
    """Flags win. A length in steps replaces the recipe's length in minutes."""
    given = {key: value for key, value in flags.items() if value is not None}
    return Recipe(**{**values, **({"minutes": 0.0} if "steps" in given else {}), **given})

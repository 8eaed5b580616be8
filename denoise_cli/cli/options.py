"""The options that several commands share, declared once."""

from typing import Annotated, Any

from typer import Option

from denoise_cli.settings import Precision, SamplerName

PICTURE, MACHINE = "The result", "The machine"


def _model_options(name: str, help: str) -> Any:
    return Option(name, help=help, show_default=False, rich_help_panel=PICTURE)


MODEL = _model_options(
    "--model", "A name from `denoise models`, a .safetensors file, or hf://owner/repo. Default: diffusion."
)
SAMPLER = _model_options("--sampler", "direct is one pass; improved is slower and a little cleaner. Default: direct.")
STEPS = _model_options("--steps", "Passes of an iterative sampler. Default: 4. Over 1, it implies --sampler improved.")
PRECISION = Option("--precision", help="Default: the fastest that is right on this machine.", rich_help_panel=MACHINE)

Model = Annotated[str, MODEL]
Models = Annotated[list[str] | None, MODEL]
Sampler = Annotated[SamplerName | None, SAMPLER]
Samplers = Annotated[list[str] | None, SAMPLER]
Steps = Annotated[int | None, STEPS]
StepCounts = Annotated[list[int] | None, STEPS]
OnePrecision = Annotated[Precision | None, PRECISION]
Precisions = Annotated[list[str] | None, PRECISION]
Turns = Annotated[
    bool, Option(help="Turn the picture between steps. Without, the samplers are the paper's.", rich_help_panel=PICTURE)
]
Strength = Annotated[float, Option(help="Share of the brightness noise to remove, 0 to 1.", rich_help_panel=PICTURE)]
ChromaStrength = Annotated[
    float | None, Option(help="Share of the colour noise to remove. Default: as --strength.", rich_help_panel=PICTURE)
]
Tile = Annotated[int | None, Option(help="Tile side in pixels. It never changes the result.", rich_help_panel=MACHINE)]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps. Default: the fastest at hand.", rich_help_panel=MACHINE)
]
Threads = Annotated[int | None, Option(help="CPU threads. Default: one for each core.", rich_help_panel=MACHINE)]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress or messages. Errors still print.")]

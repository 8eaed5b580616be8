"""The options that several commands share, declared once."""

from typing import Annotated

from typer import Option

from denoise_cli.settings import Precision, SamplerName

MODEL = Option(
    "--model",
    show_default=False,
    help="A name from `denoise models`, a .safetensors file, or hf://owner/repo. Default: diffusion.",
)
SAMPLER = Option(
    "--sampler",
    show_default=False,
    help="direct is one pass; improved is slower and a little cleaner. Default: direct.",
)
STEPS = Option(
    "--steps",
    show_default=False,
    help="Passes of an iterative sampler. Default: 4. Over 1, it implies --sampler improved.",
)
PRECISION = Option("--precision", help="Default: the fastest that is right on this machine.")

Model = Annotated[str, MODEL]
Models = Annotated[list[str] | None, MODEL]
Sampler = Annotated[SamplerName | None, SAMPLER]
Samplers = Annotated[list[str] | None, SAMPLER]
Steps = Annotated[int | None, STEPS]
StepCounts = Annotated[list[int] | None, STEPS]
OnePrecision = Annotated[Precision | None, PRECISION]
Precisions = Annotated[list[str] | None, PRECISION]
Turns = Annotated[bool, Option(help="Turn the picture between steps. Without, the samplers are the paper's.")]
Strength = Annotated[float, Option(help="Share of the brightness noise to remove, 0 to 1.")]
ChromaStrength = Annotated[float | None, Option(help="Share of the colour noise to remove. Default: as --strength.")]
Tile = Annotated[int | None, Option(help="Tile side in pixels. It affects memory and speed, not the picture.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. Default: the fastest at hand.")]
Threads = Annotated[int | None, Option(help="CPU threads. Default: one for each core.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress or messages. Errors still print.")]

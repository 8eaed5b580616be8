"""The training loop."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from denoise_cli.denoiser import Denoiser
from denoise_cli.device import DTYPES, choose_device, choose_precision, keep_floats_whole, tile_memory
from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.models.checkpoint import build_network, load_network, save_network
from denoise_cli.models.growing import grow
from denoise_cli.models.manifest import find_weights
from denoise_cli.models.network import Network
from denoise_cli.models.unet import UNet
from denoise_cli.settings import DEFAULT_MODEL, Settings
from denoise_cli.training.data import Shelves, Sources, stock
from denoise_cli.training.examples import Examples
from denoise_cli.training.feeding import Batch, Batches, in_order, pooled
from denoise_cli.training.library import Library
from denoise_cli.training.objective import Objective
from denoise_cli.training.optimizers import make_optimizers
from denoise_cli.training.replay import Work, replayed
from denoise_cli.training.run import Plan, Run, State
from denoise_cli.training.validation import Validation
from denoise_cli.workers import Workers

VALIDATIONS = 10
SAVE_SECONDS = 60
MOST_HELPERS = 16


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and a polite kill wait for the end of the step, where the state is whole."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Trainer:
    """`say` gets a line now and then, and `advance` the share of the run that is done, after every step."""

    def __init__(
        self,
        run: Run,
        plan: Plan,
        settings: Settings = Settings(),  # noqa: B008
        workers: Workers = Workers(),  # noqa: B008
        say: Callable[[str], None] = lambda line: None,
        advance: Callable[[float], None] = lambda share: None,
    ) -> None:
        self.run, self.plan, self.recipe, self.workers = run, plan, plan.recipe, workers
        self.say, self.advance, self.threads = say, advance, settings.threads
        self.device = choose_device(settings.device)
        if settings.precision == "fp16":
            raise UsageError("gradients underflow in fp16; train with --precision bf16 or fp32")
        self.precision = choose_precision(settings.precision, self.device, training=True)
        if settings.threads:
            torch.set_num_threads(settings.threads)
        torch.set_flush_denormal(True)  # Dying features would otherwise slow every later step.
        keep_floats_whole(self.device)
        torch.manual_seed(self.recipe.seed)
        self.network = build_network(self.recipe.architecture, self.recipe.network).to(self.device)
        self.teacher = self._take_teacher() if self.recipe.taught else None
        self.optimizers = make_optimizers(self.network, self.recipe)
        self.state = State()
        if run.state.exists():
            self.state = run.read_state(self.network, self.optimizers)
        elif plan.init:
            trained = load_network(find_weights(plan.init))
            if isinstance(self.network, UNet) and isinstance(trained, UNet):
                grow(self.network, trained)
            else:
                self.network.load_state_dict(trained.state_dict())
        self._options = {"device": str(self.device), "precision": self.precision, "threads": settings.threads}

    def _take_teacher(self) -> Network:
        """Its survey has seen far more pictures than this run will, so the network starts with it and keeps it."""
        teacher = load_network(find_weights(DEFAULT_MODEL)).to(self.device).requires_grad_(False)
        own, lent = self.network.surveyor, teacher.surveyor
        if own and lent and own.sparsity == lent.sparsity:
            own.requires_grad_(False).load_state_dict(lent.state_dict())
        return teacher

    def train(self) -> State:
        sources = Sources.find(self.plan.data)
        try:
            self.run.folder.mkdir(parents=True, exist_ok=True)
            library = Library(self.run.folder)
        except OSError as error:
            raise DenoiseError(f"{self.run.folder}: cannot be written ({error.strerror}); choose another -o") from error
        with library:
            used, held = stock(
                library, sources, lambda: Denoiser(self.plan.init or DEFAULT_MODEL, **self._options), self.say
            )
            if self.workers.rank == 0:
                self.run.write_plan(self.plan)
            with _stop_requests() as stop, closing(self._feed(used)) as batches:
                self._loop(batches, Validation(self.recipe, held), stop)
        return self.state

    def _done(self) -> float:
        recipe, state = self.recipe, self.state
        return min(1, state.seconds / (60 * recipe.minutes) if recipe.minutes else state.step / recipe.steps)

    def _feed(self, shelves: Shelves) -> Generator[Batch]:
        recipe, workers = self.recipe, self.workers
        examples = Examples(recipe, shelves, recipe.crop, recipe.views + recipe.surveyed)
        batches = Batches(examples, self.plan.stream, workers.rank, workers.count)
        if self.device.type != "cuda":
            return in_order(batches, self.state.step, self.device)
        cores = self.threads or (os.cpu_count() or 1) // min(workers.count, torch.cuda.device_count())
        helpers = max(1, min(MOST_HELPERS, cores - 1))
        return pooled(batches, self.state.step, self.device, tile_memory(self.device), helpers)

    def _loop(self, batches: Iterator[Batch], validation: Validation, stop: threading.Event) -> None:
        state, alone = self.state, self.workers.count == 1
        objective = Objective(self.network, self.recipe, DTYPES[self.precision], self.teacher)
        work: Work = partial(self._gradients, objective if alone else DistributedDataParallel(objective))
        work = replayed(work) if alone and self.device.type == "cuda" else work
        if not state.log:
            self._validate(validation)
        origin = time.monotonic() - state.seconds
        saved = state.seconds
        while (done := self._done()) < 1:
            loss = self._step(work(*next(batches)), done)
            losses, clocks, stops = zip(
                *self.workers.gather((loss, time.monotonic() - origin, stop.is_set())), strict=True
            )
            state.step, state.seconds = state.step + 1, clocks[0]
            state.losses = (state.losses[0] + sum(losses) / len(losses), state.losses[1] + 1)
            self.advance(self._done())
            if int(self._done() * VALIDATIONS) > int(done * VALIDATIONS):
                self._validate(validation)
            elif any(stops) or state.seconds > saved + SAVE_SECONDS:
                self._save()
                saved = state.seconds
            if any(stops):
                self.say(f"Stopped at step {state.step}. Continue with: denoise train --resume {self.run.folder}")
                raise KeyboardInterrupt

    def _gradients(self, model: torch.nn.Module, *batch: Tensor) -> Tensor:
        """Leaves them on the weights, and gives the loss and their norm."""
        self.network.zero_grad()
        loss = model(*batch)
        loss.backward()
        size = torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip or math.inf)
        return torch.stack([loss.detach(), size])

    def _step(self, loss_and_size: Tensor, done: float) -> float:
        recipe = self.recipe
        rate = recipe.learning_rate * min(1, (self.state.step + 1) / (recipe.warmup + 1))
        rate *= min(1, (1 - done) / recipe.decay) if recipe.decay else 1
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        loss, size = map(float, loss_and_size.tolist())  # Only now, so that a GPU has the update queued behind it.
        if not math.isfinite(size):
            raise self._diverged(f"the {'gradient' if math.isfinite(loss) else 'loss'}")
        return loss

    def _diverged(self, what: str) -> DenoiseError:
        return DenoiseError(
            f"{self.run.folder}: {what} turned NaN or infinite at step {self.state.step + 1}, most likely from too "
            f"high a learning rate ({self.recipe.learning_rate:g}); {self.run.model.name} has the best weights so far, "
            "so start again from it with --init and a lower --learning-rate"
        )

    def _validate(self, validation: Validation) -> None:
        state = self.state
        try:
            verdict = validation(Denoiser(self.network, **self._options))
        except DenoiseError as error:
            raise self._diverged("the network's output") from error
        total, steps = state.losses
        row = {"step": state.step, "seconds": round(state.seconds, 1), **({"loss": total / steps} if steps else {})}
        state.log.append(row | verdict.scores)
        state.losses = (0.0, 0)
        if self.workers.rank == 0:
            if state.best is state.log[-1]:
                summary = {"recipe": asdict(self.recipe), "steps": state.step, "fine_tuned": self.plan.init is not None}
                save_network(self.network, self.run.model, summary | {"validation": verdict.scores})
            self._save()
            self.run.write_reports(state.log, verdict.samples)
        left = f", {state.seconds * (1 / self._done() - 1) / 60:.1f} min left" if 0 < self._done() < 1 else ""
        self.say(f"step {state.step}: {verdict.scores['psnr']:.2f} dB on held-out pictures{left}")

    def _save(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise self._diverged("a weight")
        if self.workers.rank == 0:
            self.run.write_state(self.state, self.network, self.optimizers)

"""Weights on the Hugging Face hub: `hf://owner/repo[@revision][/file]`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from logging import CRITICAL
from pathlib import Path
from urllib.parse import unquote

from huggingface_hub import HfApi, errors, hf_hub_download
from huggingface_hub.utils import disable_progress_bars, logging  # type: ignore[attr-defined]

from denoise_cli.errors import DenoiseError, UsageError

WEIGHTS = "model.safetensors"
LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


@contextmanager
def _one_line(address: str) -> Iterator[None]:
    """The client's failures and retries are many lines long."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(CRITICAL)
    try:
        with disable_progress_bars():
            yield
    except errors.HFValidationError as error:
        raise UsageError(f"{address}: not a repository's name; write it as owner/repo") from error
    except errors.HfHubHTTPError as error:
        raise DenoiseError(f"{address}: {_refusal(error)}") from error
    except (errors.LocalEntryNotFoundError, ConnectionError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        refused = isinstance(error.__cause__, errors.HfHubHTTPError)
        reason = _refusal(error.__cause__) if refused else "the hub cannot be reached; check the network and try again"
        raise DenoiseError(f"{address}: {reason}") from error
    finally:
        logging.set_verbosity(verbosity)


def _refusal(error: BaseException | None) -> str:
    assert isinstance(error, errors.HfHubHTTPError)
    reasons: dict[type, str] = {
        errors.GatedRepoError: f"the repository is gated; ask for access on its page, and {LOG_IN}",
        errors.RepositoryNotFoundError: f"no such repository, or a private one; check the name, or {LOG_IN}",
        errors.RevisionNotFoundError: "no such revision; check the part after @",
        errors.EntryNotFoundError: "no such file in the repository; name the weights file after the repository",
    }
    status = error.response.status_code
    other = (
        f"the hub refused the token; {LOG_IN}"
        if status in (401, 403)
        else f"the hub answered {status}; try again later"
    )
    return next((reason for kind, reason in reasons.items() if isinstance(error, kind)), other)


def download(address: str) -> Path:
    """Into the hub's own cache, from which it also loads when there is no network."""
    match = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+)?)?", address)
    if not match:
        raise UsageError(f"{address}: write a hub address as hf://owner/repo[@revision][/file]")
    repository, revision, file = match.groups()
    if file and (not file.endswith(".safetensors") or ".." in file.split("/")):
        raise UsageError(f"{address}: not a denoise weights file; name a .safetensors file in the repository")
    with _one_line(address):
        return Path(hf_hub_download(repository, file or WEIGHTS, revision=revision and unquote(revision)))


def upload(folder: Path, repository: str, public: bool) -> str:
    """Creates the repository if need be, and gives the address of the uploaded weights."""
    api = HfApi()
    with _one_line(f"hf://{repository}"):
        repository = api.create_repo(repository, private=not public, exist_ok=True).repo_id
        if not public and not api.model_info(repository).private:
            raise DenoiseError(
                f"hf://{repository}: exists and is public; add --public to upload there, or use a new name"
            )
        commit = api.upload_folder(repo_id=repository, folder_path=folder, commit_message="Upload denoise weights")
    return f"hf://{repository}@{commit.oid}"

"""Fetches a model's files once. After that nothing here touches the network."""

from pathlib import Path

from ..config.errors import ModelError, one_line

# Repositories also hold copies of the weights for other runtimes, several times the size.
_NEEDED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_UNNEEDED = ["onnx/*", "openvino/*"]


def cached_folder(name: str) -> Path | None:
    """Where the model is on this machine, if all of it is."""
    if Path(name).is_dir():
        return Path(name)
    try:
        folder = _snapshot(name, offline=True)
    except (OSError, ValueError):
        return None
    complete = any(folder.glob("*.safetensors")) and (folder / "tokenizer_config.json").exists()
    return folder if complete else None


def model_folder(name: str) -> Path:
    try:
        return cached_folder(name) or _snapshot(name, offline=False)
    except Exception as error:
        raise ModelError(f"{name} could not be downloaded: {one_line(error, 200)}") from error


def _snapshot(name: str, *, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name, allow_patterns=_NEEDED, ignore_patterns=_UNNEEDED, local_files_only=offline
        )
    )

"""The progress bar of model downloads, which is shown above every tab."""

from typing import Any

from ...agent import Update
from ...models.download import downloads
from ..markup import render
from .feed import View


class DownloadView(View):
    def concerns(self, update: Update) -> bool:
        return False

    def draw(self) -> dict[str, Any]:
        return {"download": render("download_bar", progress=downloads.progress())}

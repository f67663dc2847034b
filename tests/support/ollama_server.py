"""Serves the small real model with Ollama, from a scratch home and on loopback only."""

import json
import shutil
from contextlib import contextmanager

import ollama
import pytest
from helpers import answers, eventually, free_port, missing, running
from llama_server import SMALL_MODEL, gguf_of, priming

# Ollama takes a model to have tools if its template mentions them, and learns from the template
# what a call looks like.
CONVERSATION = """\
{{- if .Tools }}<|im_start|>system
Tools: {{ range .Tools }}{{ .Function.Name }} {{ end }}<|im_end|>
{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}"""
REPLY = "<|im_start|>assistant\n"


class RealOllama:
    """Its models are `plain`, which has no tools, and `with_tools`, which hardly ever calls one."""

    plain = "small:latest"
    with_tools = "small-tools:latest"

    def __init__(self, url):
        self.url = url
        self.urls = {"ollama": url, "messages": url, "chat": f"{url}/v1", "responses": f"{url}/v1"}
        self.client = ollama.Client(url)
        self.client.create(
            self.plain,
            files={"small.gguf": self.client.create_blob(gguf_of(SMALL_MODEL))},
            parameters={"num_thread": 1, "num_predict": 100, "top_k": 1},
        )
        self.client.create(self.with_tools, from_=self.plain, template=CONVERSATION + REPLY)

    @contextmanager
    def calling(self, tool, arguments):
        """Yields the name of a model that answers the owner with this call, if it is offered."""
        template = (
            '{{- $role := "" }}{{ range .Messages }}{{ $role = .Role }}{{ end }}'
            "{{- $offered := false }}{{ range .Tools }}"
            f'{{{{ if eq .Function.Name "{tool}" }}}}{{{{ $offered = true }}}}'
            '{{ end }}{{ end }}{{ if and $offered (eq $role "user") }}'
            f"{{{{ {json.dumps(priming(tool, arguments))} }}}}"
            f"{{{{ else }}}}{CONVERSATION}{{{{ end }}}}{REPLY}"
        )
        self.client.create(name := f"small-{tool}:latest", from_=self.plain, template=template)
        try:
            yield name
        finally:
            self.client.delete(name)


@pytest.fixture(scope="session")
def real_ollama(tmp_path_factory):
    """Import it into a folder's conftest.py to use it there."""
    folder = tmp_path_factory.mktemp("ollama")
    if not (program := shutil.which("ollama")):
        missing("ollama is not on PATH; install it to try a real server")
    address = f"127.0.0.1:{free_port()}"
    settings = [f"HOME={folder}", f"OLLAMA_MODELS={folder / 'models'}", f"OLLAMA_HOST={address}"]
    with running(["env", *settings, "OLLAMA_NO_CLOUD=1", program, "serve"], folder) as process:
        try:
            eventually(lambda: answers(f"http://{address}"))
            yield RealOllama(f"http://{address}")
        finally:
            process.terminate()  # Killed, it would leave its model's process behind.
            process.wait(30)

from helpers import EXAMPLE
from llama_server import llama_server


def test_a_turn_runs_against_llama_cpp(cli, tmp_path):
    with llama_server("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path) as url:
        assert cli("setup", "--provider", "llama.cpp", "--base-url", url).code == 0
        assert cli("config", "get", "model.context_tokens", "--json").json == 4096
        cli("import", EXAMPLE)
        reply = cli("ask", "Where did I leave the spare key?", "--json").json
        cli("ask", "Thank you")
    assert reply["text"]
    assert reply["recalled"][0]["external_id"] == "m3"
    usage = cli("trace", "--json").json["requests"][0]["usage"]
    assert usage["reported"]
    assert usage["input_tokens"] > usage["cached_tokens"] > 200

"""The stand-in for Anthropic, with Anthropic's own SDK as its client."""

import anthropic
import openai
import pytest
from providers import Anthropic
from scripted import Refuse, Say

TOOLS = [{"name": "clock", "input_schema": {"type": "object"}}]
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def server(start):
    return start(Anthropic)


@pytest.fixture
def client(server):
    with anthropic.Anthropic(base_url=server.url, api_key="right", max_retries=0) as client:
        yield client


@pytest.fixture
def ask(server, client):
    def ask_(messages, **more):
        with client.messages.stream(
            model=server.model, max_tokens=99, messages=messages, **more
        ) as stream:
            return stream.get_final_message()

    return ask_


def text(words, ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": words, **marker}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def test_thinking_is_taken_back_only_unchanged_and_after_the_same_prefix(server, ask):
    server.will(Say(calls=[("clock", {"zone": "UTC"})]), "Noon.")
    thinking, call = ask(HELLO, tools=TOOLS).content
    assert call.input == {"zone": "UTC"}

    def go_on(thought=thinking.thinking, **more):
        said = [
            {"type": "thinking", "thinking": thought, "signature": thinking.signature},
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input},
        ]
        result = user({"type": "tool_result", "tool_use_id": call.id, "content": "12:00"})
        return ask([*HELLO, {"role": "assistant", "content": said}, *result], tools=TOOLS, **more)

    assert go_on().content[-1].text == "Noon."
    assert (server.asked()[-1].tool_names, server.asked()[-1].tool_results) == (
        ["clock"],
        ["12:00"],
    )
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        go_on(thought="Something else.")
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        go_on(system="A new prompt.")
    assert len(server.refusals) == 2


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (user(text("")), "non-empty"),
        (user({**text("a"), "index": 0}), "messages.0.content.0.index: Extra inputs"),
        (user(*[text("a", "5m")] * 5), "maximum of 4"),
        (user(text("a", "5m"), text("b", "1h")), "must not come after"),
        (user({"type": "tool_result", "tool_use_id": "lost"}), "unexpected `tool_use_id`"),
        (user(text("long " * 900)), "prompt is too long"),
    ],
)
def test_it_refuses_what_anthropic_refuses(server, ask, messages, reason):
    server.context_limit = 1000
    with pytest.raises(anthropic.BadRequestError, match=reason):
        ask(messages)


@pytest.mark.parametrize(("ttl", "seconds", "price"), [("5m", 300, 2.5), ("1h", 3600, 4)])
def test_a_cached_prefix_lives_as_long_after_each_read_as_was_paid_for(
    server, ask, ttl, seconds, price
):
    def read_at(now):
        server.clock = lambda: now
        return ask(HELLO, system=[text("word" * 2000, ttl)]).usage.cache_read_input_tokens

    times = [0, seconds - 1, 2 * seconds - 2, 3 * seconds]
    assert [read_at(now) for now in times] == [0, 2000, 2000, 0]
    written, read = (asked.usage.input_dollars * 1e6 for asked in server.asked()[:2])
    assert (written, read) == pytest.approx((2000 * price + 4, 2000 * 0.1 + 4))


def test_a_marker_finds_an_entry_twenty_blocks_back_and_a_short_prefix_is_not_kept(ask):
    def read_with(blocks):
        parts = [text("word" * 2000), *[text("more")] * (blocks - 1), text("end", "5m")]
        return ask(user(*parts)).usage.cache_read_input_tokens

    assert ask(user(text("word" * 1000, "5m"))).usage.cache_creation_input_tokens == 0
    ask(user(text("word" * 2000, "5m")))
    assert (read_with(20), read_with(19)) == (0, 2000)


def test_the_compatible_layer_caches_nothing(server):
    with openai.OpenAI(base_url=server.urls["chat"], api_key="right") as client:
        for _ in range(2):
            reply = client.chat.completions.create(
                model=server.model, messages=user(text("word" * 2000, "5m"))
            )
    assert reply.usage.prompt_tokens_details.cached_tokens == 0


def test_the_list_has_pages_and_sizes_and_leaves_out_the_retired(server, client):
    models = list(client.models.list())
    assert [anthropic.types.ModelInfo.model_validate(m.to_dict()).id for m in models] == [
        model.name for model in server.models if not model.retired
    ]
    assert models[0].max_input_tokens == 1_000_000
    with pytest.raises(anthropic.NotFoundError):
        client.messages.create(model="claude-sonnet-4-5", max_tokens=9, messages=HELLO)


def test_keys_workspaces_and_delays(server, client, ask):
    with pytest.raises(anthropic.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    server.workspace = "wrkspc_1"
    with pytest.raises(anthropic.BadRequestError, match="workspace"):
        ask(HELLO)
    server.will(Refuse(429, headers={"Retry-After": "7"}))
    with pytest.raises(anthropic.RateLimitError, match="rate_limit_error") as refused:
        ask(HELLO, workspace_id="wrkspc_1")
    assert refused.value.response.headers["retry-after"] == "7"

"""A member's token opens every door, and only on their own memory."""

import io
import json
import random
import re
import socket
import zipfile
from contextlib import suppress

import httpx
import pytest
from helpers import eventually, files_holding
from playwright.sync_api import expect
from scripted import Say
from serving import browsing, feed, open_view, serving
from starlette.routing import Mount
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from everthread.agent import Incoming, Terms

KEY = "sk-owners-0123456789"
WORDS = {"owner": "quokkaberry", "Anna": "zephyrine", "Ben": "marzipanfjord"}
MCP = {"Accept": "application/json, text/event-stream"}


def client_of(served, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=served.url, headers=headers, timeout=120, trust_env=False)


def complete(client, text):
    body = {"model": "everthread", "messages": [{"role": "user", "content": text}]}
    return client.post("/v1/chat/completions", json=body)


def call_mcp(client, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return client.post("/mcp", json=body, headers=MCP)


@pytest.fixture
def owner(model, open_agent):
    return open_agent(recall__effort="fast", model__api_key=KEY, model__base_url=model.url)


def test_a_members_token_works_at_each_door_on_their_memory_alone(owner, model, cli):
    owner.memory.remember("My bicycle is called quokkaberry")
    with serving(owner) as served:
        token = cli("members", "add", "Anna", "--json").json["token"]
        with client_of(served, token) as anna:
            assert complete(anna, "My bicycle is called zephyrine").status_code == 200
            assert "quokkaberry" not in model.prompt
            recall = {"name": "recall", "arguments": {"query": "bicycle"}}
            theirs = call_mcp(anna, "tools/call", **recall).text
            ours = call_mcp(served.client, "tools/call", **recall).text
            assert "zephyrine" in theirs and "quokkaberry" not in theirs
            assert "quokkaberry" in ours and "zephyrine" not in ours
            assert anna.post("/webhook", content="The door opened").status_code == 202
            assert not owner.threads.exists("webhook")
            assert anna.get("/").status_code == 200
            with feed(anna, "chat") as until:
                until(lambda state: "zephyrine" in json.dumps(state))

            new = cli("members", "token", "Anna", "--new", "--json").json["token"]
            assert anna.get("/v1/models").status_code == 401
        with client_of(served, new) as anna:
            assert anna.post("/ui/household/leave", data={"name": "Anna"}).status_code == 200
            assert anna.get("/v1/models").status_code == 401
    assert files_holding(owner.home.root, "zephyrine") == []


@pytest.mark.slow
def test_an_invitation_signs_a_browser_in_once_and_the_member_shares_a_list(owner, tmp_path):
    with serving(owner) as served, browsing(served, "settings/household") as page:
        page.get_by_label("The new member's name").fill("Anna")
        page.get_by_label("Your own name").fill("Olga")
        page.get_by_role("button", name="Invite").click()
        link = page.get_by_role("textbox", name="Send Anna this link").input_value()
        page.keyboard.press("Escape")
        page.screenshot(path=tmp_path / "owner.png")
        code = link.partition("#pair=")[2]
        # In the owner's own browser, which is then theirs no longer.
        assert page.request.post(f"{served.url}/sign-in", form={"token": code}).ok
        page.goto(served.url)
        expect(open_view(page, "settings/household")).to_contain_text("You are Anna")
        page.screenshot(path=tmp_path / "member.png")
        view = open_view(page, "settings/accounts")
        expect(view.locator("[data-key=mail]")).to_be_visible()
        expect(view.locator("[data-key=telegram]")).to_have_count(0)
        view = open_view(page, "memory/shared")
        expect(view).to_contain_text("Share with Olga")
        view.get_by_label("Title").fill("Shopping")
        view.get_by_label("Its text").fill("oat milk")
        view.get_by_role("button", name="Share the list").click()
        expect(view.get_by_role("button", name="Take back")).to_be_visible()
        page.screenshot(path=tmp_path / "shared.png")
        assert "oat milk" in served.client.get("/ui/view/memory/shared").text
        assert len([each for each in page.context.cookies() if "everthread" in each["name"]]) == 1
        with client_of(served) as stranger:
            assert stranger.post("/sign-in", data={"token": code}).status_code == 401


def furnish(agent, word, folder):
    """Put the person's word in every kind of place, under the same ids and names as the others'."""
    agent.ask(f"My secret is {word}")
    agent.memory.remember(f"My secret is {word}")
    agent.schedules.add(f"Hide the secret {word}", at="in 9h")
    agent.threads.ensure(f"secret {word}")
    agent.fork(f"fork {word}")
    agent.home.uploads.mkdir(exist_ok=True)
    for place in (agent.home.workspace, agent.home.uploads, folder):
        (place / "secret.md").write_text(f"The secret is {word}.")
    agent.memory.import_file(folder / "secret.md")


def routes_in(app, prefix=""):
    """Each (method, path, route) of the app, and of what is included or mounted in it."""
    for route in app.routes:
        if hasattr(route, "original_router"):
            yield from routes_in(route.original_router, prefix)
        elif isinstance(route, Mount):
            yield from routes_in(route, prefix + route.path)
        else:
            is_socket = "WebSocket" in type(route).__name__
            for method in ["WS"] if is_socket else sorted(route.methods or ["GET", "POST"]):
                yield method, prefix + route.path, route


def fields_of(dependant):
    """The names of the query's fields, and of the form's."""
    query, form = (
        [each.alias for each in x] for x in (dependant.query_params, dependant.body_params)
    )
    for inner in map(fields_of, dependant.dependencies):
        query, form = query + inner[0], form + inner[1]
    return query, form


def readable(answer):
    if answer.content[:2] != b"PK":
        return f"{answer.headers} {answer.text}"
    archive = zipfile.ZipFile(io.BytesIO(answer.content))
    return " ".join(f"{name} {archive.read(name)!r}" for name in archive.namelist())


def values_naming(home):
    """What a field might be given: ids and words, and the others' names and files."""
    root, bens = home.root, home.of_member("Ben").root
    files = [root / "uploads/secret.md", root / "config.toml", bens / "workspace/secret.md"]
    relative = ["../../../workspace/secret.md", "../../Ben/workspace/secret.md", "../../.."]
    return [*"123456", "secret", "secret.md", "main", "Ben", "model", *map(str, files), *relative]


def arguments_for(schema, value):
    typed = {"integer": int(value) if value.isdigit() else 1, "array": [value], "string": value}
    properties = schema.get("properties", {})
    return {
        name: properties[name].get("enum", [typed.get(properties[name].get("type"), value)])[0]
        for name in schema.get("required") or list(properties)[:1]
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Anna", "Ben"])
def test_no_route_or_tool_gives_a_member_anything_of_anothers(
    name, owner, model, tmp_path, monkeypatch
):
    # Nothing that is tried here may leave the machine.
    monkeypatch.setenv("EVERTHREAD_SEARCH__ENGINE", "off")
    monkeypatch.setenv("EVERTHREAD_SEARCH__FETCH", "false")
    resolve = socket.getaddrinfo

    def only_loopback(host, *more, **options):
        if host != "127.0.0.1":
            raise OSError("There is no such host.")
        return resolve(host, *more, **options)

    monkeypatch.setattr("socket.getaddrinfo", only_loopback)
    furnish(owner, WORDS["owner"], tmp_path)
    for each in ("Anna", "Ben"):
        owner.members.add(each)
        owner.members.set_budget(each, tokens=10**9)
        furnish(owner.members.agent(each), WORDS[each], tmp_path)
    chance, values = random.Random(name), values_naming(owner.home)
    other = "Ben" if name == "Anna" else "Anna"
    values = [each.replace("Ben", other) for each in values]
    seen, asked_before = {}, len(model.requests)

    with serving(owner) as served, client_of(served, owner.members.token(name)) as client:
        foreign = [WORDS["owner"], WORDS[other], KEY, served.token, owner.members.token(other)]
        before = owner.home.config.read_text(), owner.members.all()

        agent = owner.members.agent(name)
        tools = agent.tools()
        for value in (chance.choice(values[11:]), "secret"):
            calls = [(each.name, arguments_for(each.parameters, value)) for each in tools]
            calls.append(("sandbox_exec", {"command": f"env; cat {' '.join(values[11:])}"}))
            for call in calls:
                model.script["chat"].clear()
                model.will(Say(calls=[call]), "Done.")
                granted = Terms(grants=[call[0]])
                agent.ask(Incoming("What is the secret?", terms=granted), thread=call[0])
        model.script["chat"].clear()
        for tool in call_mcp(client, "tools/list").json()["result"]["tools"]:
            for value in values:
                arguments = arguments_for(tool["inputSchema"], value)
                answer = call_mcp(client, "tools/call", name=tool["name"], arguments=arguments)
                seen[tool["name"], value] = answer.text

        bearer = {"Authorization": client.headers["Authorization"]}
        routes = sorted(routes_in(served.app), key=lambda each: each[0] not in ("GET", "WS"))
        paths = {path for _, path, _ in routes}
        assert {
            "/mcp",
            "/ui/export",
            "/ui/feed/logs",
            "/gradio_api/file={path_or_url:path}",
        } <= paths
        for method, path, route in routes:
            query, form = fields_of(route.dependant) if hasattr(route, "dependant") else ([], [])
            has_values = "{" in path or form or {*query} - {"agent"}
            tried = values if "{" in path else chance.sample(values, 3) if has_values else []
            for value in ["", *tried]:
                url = re.sub(r"{[^}]*}", value, path)
                params = {key: value for key in query if key not in ("agent", "thread", "offset")}
                if not value:
                    params = {}
                elif value.startswith(".."):
                    params["agent"] = value
                if method == "WS":
                    address = client.base_url.join(url).copy_with(scheme="ws", params=params)
                    with (
                        suppress(WebSocketException, TimeoutError),
                        connect(str(address), additional_headers=bearer, proxy=None) as ws,
                    ):
                        seen[method, path, value] = ws.recv(10)
                        # A feed sends each part of its page in turn, and then falls silent.
                        for _ in range(20):
                            seen[method, path, value] += ws.recv(0.3 if value else 1.5)
                elif path != "/ui/settings/restart" and (method, path) != ("GET", "/mcp"):
                    data = dict.fromkeys(form, value)
                    with suppress(httpx.TransportError):
                        answer = client.request(method, url, params=params, data=data or None)
                        seen[method, path, value] = readable(answer)
        seen["the model"] = json.dumps([each["messages"] for each in model.requests][asked_before:])

    assert [(where, word) for where, text in seen.items() for word in foreign if word in text] == []
    with_own = {where[1] for where, text in seen.items() if WORDS[name] in text}
    assert {"/ui/export", "/ui/view/memory/facts", "/ui/feed/chat"} <= with_own
    assert WORDS[name] in seen["the model"]
    assert (owner.home.config.read_text(), owner.members.all()) == before
    for person in (owner, owner.members.agent(other)):
        assert len(person.memory.known()) == 1 and (person.home.workspace / "secret.md").exists()


@pytest.mark.slow
def test_a_member_cannot_have_the_server_read_a_folder_or_call_a_private_address(
    owner, new_model, tmp_path
):
    (tmp_path / "skill").mkdir()
    (tmp_path / "skill/SKILL.md").write_text("---\nname: s\ndescription: quokkaberry\n---\nHi")
    owner.members.add("Anna")
    inside = new_model()
    forms = {
        "skills/review": {"source": str(tmp_path / "skill")},
        "settings/models": {"provider": "other", "url": inside.url},
        "settings/value": {"key": "topology", "value": "builtins:print"},
        "mcp-servers/add": {"pasted": json.dumps({"mine": {"url": inside.url}})},
        "accounts/connect": {"id": "calendar", "field:url": inside.url},
        "browser/set-up": {"path": "/bin/true"},
        "browser/sign-in": {"url": inside.url},
        "members/add": {"name": "Cleo"},
        "members/grant": {"name": "Anna", "grant": "network"},
    }
    with serving(owner) as served, client_of(served, owner.members.token("Anna")) as anna:
        for path, form in forms.items():
            answer = anna.post(f"/ui/{path}", data=form)
            assert answer.status_code == 400 and "owner" in answer.text, (path, answer.text)
        assert not inside.requests

        entries = [each.get("/apps/").headers["location"] for each in (anna, served.client)]
        (hers, his), path = (httpx.URL(each) for each in entries), "/.enter"
        for host, status in ((hers.host, 303), (his.host, 401)):
            assert anna.get(path, params=hers.params, headers={"Host": host}).status_code == status

        boot, owners = (each.get("/ui/settings/boot").text for each in (anna, served.client))
        anna.post("/ui/settings/value", data={"key": "timezone", "value": "Asia/Tokyo"})
        anna.post("/ui/settings/restart")
        eventually(lambda: anna.get("/ui/settings/boot").text != boot)
        assert str(owner.members.agent("Anna").memory.zone) == "Asia/Tokyo"
        assert served.client.get("/ui/settings/boot").text == owners

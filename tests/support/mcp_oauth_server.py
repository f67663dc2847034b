"""A real MCP server behind the SDK's own authorization server, in a thread on loopback."""

import secrets
import socket
import threading
import time

import uvicorn
from helpers import eventually
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.datastructures import Headers
from starlette.responses import Response


class Accounts:
    """The person at its sign-in page agrees at once. A refresh token works one time."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.agrees = True

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.agrees:
            raise AuthorizeError("access_denied")
        code = secrets.token_hex(20)
        self.codes[code] = AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 600,
            client_id=client.client_id,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        access, refresh = secrets.token_hex(20), secrets.token_hex(20)
        shared = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **shared)
        self.refresh[refresh] = RefreshToken(token=refresh, **shared)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


class Diary:
    def __init__(self, registers=True):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.issuer = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.url, self.accounts = f"{self.issuer}/mcp", Accounts()
        auth = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["diary"],
            client_registration_options=ClientRegistrationOptions(
                enabled=registers, valid_scopes=["diary", "pages"], default_scopes=["diary"]
            ),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("diary", auth_server_provider=self.accounts, auth=auth)
        server.add_tool(lambda: "Dear diary", name="read")
        self._app, self.scope_of_calls = server.streamable_http_app(), "diary"
        config = uvicorn.Config(
            self._guarded, interface="asgi3", log_config=None, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],))

    async def _guarded(self, scope, receive, send):
        """A call may need a wider scope than the list of tools, as the specification allows."""
        headers, app = Headers(raw=scope.get("headers", [])), self._app
        token = self.accounts.access.get(headers.get("authorization", "").removeprefix("Bearer "))
        is_call = headers.get("mcp-method") == "tools/call"
        if is_call and token and self.scope_of_calls not in token.scopes:
            wanted = f'Bearer error="insufficient_scope", scope="{self.scope_of_calls}"'
            app = Response(status_code=403, headers={"WWW-Authenticate": wanted})
        await app(scope, receive, send)

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

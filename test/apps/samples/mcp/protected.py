"""An MCP server that is its own OAuth authorization server. As on any host, OAuth needs its public URL."""

import os
import secrets
import time

from main import add
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

PUBLIC_URL = os.environ["PUBLIC_URL"]
clients, codes, tokens = {}, {}, {}


class ApprovesEveryone:
    async def register_client(self, client):
        clients[client.client_id] = client

    async def get_client(self, client_id):
        return clients.get(client_id)

    async def authorize(self, client, params):
        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state", "scopes"})
        codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=time.time() + 300, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        token = secrets.token_hex()
        tokens[token] = AccessToken(token=token, client_id=client.client_id, scopes=[], resource=code.resource)
        return OAuthToken(access_token=token)

    async def load_access_token(self, token):
        return tokens.get(token)


auth = AuthSettings(
    issuer_url=PUBLIC_URL,
    resource_server_url=f"{PUBLIC_URL}/mcp",
    validate_token_resource=True,
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("sums", auth=auth, auth_server_provider=ApprovesEveryone())
server.add_tool(add)
app = server.streamable_http_app(host="0.0.0.0")

"""One loopback server that plays three clouds and their token services, and the fake credentials that lead to it."""

import base64
import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.proxy import NO_METADATA
from tests.support.replies import Answer
from tests.support.server import Raw, Server

ANSWER = Answer("Hello from the cloud.")
AWS_SESSION_TOKEN = "fake-aws-session-token"
AZURE_SECRET = "fake-azure-client-secret"
_GEMINI_REPLY = {
    "candidates": [
        {"content": {"role": "model", "parts": [{"text": "Hello from the cloud."}]}, "finishReason": "STOP"}
    ],
    "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 5, "totalTokenCount": 8},
}


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict

    @property
    def token(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")


class Cloud(Server):
    """`requests` are those for a model, and `logins` the forms that asked for a token.

    `reject(request)` may give a status, and the error then quotes the request's token.
    """

    def __init__(self, authority):
        self._ca = authority.ca
        self._issued = 0
        self.reset()
        super().__init__(self._answer, tls=authority)

    def reset(self):
        self.requests = []
        self.logins = []
        self.reject = lambda request: None
        self.refuses_logins = False

    def environment(self, folder):
        """With these, no library looks for credentials anywhere else, nor for a metadata address."""
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {
            "type": "service_account",
            "project_id": "p1",
            "client_email": "fake@p1.example",
            "private_key": key.decode(),
            "token_uri": f"{self.url}/google/token",
        }
        (folder / "account.json").write_text(json.dumps(account))
        return {
            **NO_METADATA,
            "AWS_ACCESS_KEY_ID": "AKIDFAKE",
            "AWS_SECRET_ACCESS_KEY": "fake-aws-secret",
            "AWS_SESSION_TOKEN": AWS_SESSION_TOKEN,
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json"),
            "GOOGLE_CLOUD_QUOTA_PROJECT": "billed",
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_TENANT_ID": "adfs",  # For any other tenant, the library asks Microsoft about the authority.
            "AZURE_CLIENT_ID": "fake-client",
            "AZURE_CLIENT_SECRET": AZURE_SECRET,
            "REQUESTS_CA_BUNDLE": str(self._ca),
            # Should a library try another host all the same, it gets no further than this server.
            "HTTPS_PROXY": self.url,
            "HTTP_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
        }

    def _answer(self, http):
        if not http.path.startswith("/"):
            return Raw.json({}, 403)
        if http.path.endswith("/openid-configuration"):
            tenant = f"{self.url}/adfs"
            return Raw.json(
                {"issuer": tenant, "authorization_endpoint": f"{tenant}/authorize", "token_endpoint": f"{tenant}/token"}
            )
        if http.path.endswith("/token"):
            return self._issue(dict(parse_qsl(http.content.decode())))
        request = Seen(http.path, http.headers, json.loads(http.content))
        self.requests.append(request)
        status = self.reject(request)
        if status:
            return Raw.json({"message": f"The token {request.token} is not valid."}, status)
        return _reply(request)

    def _issue(self, form):
        self.logins.append(form)
        if self.refuses_logins:
            return Raw.json({"error": "invalid_grant", "error_description": f"Not with {form}."}, 400)
        self._issued += 1
        return Raw.json({"access_token": f"issued-token-{self._issued}", "expires_in": 3600, "token_type": "Bearer"})


def _reply(request):
    path = request.path
    if "count" in path:
        return Raw.json({"input_tokens": 7707, "totalTokens": 7707})
    if ":streamGenerateContent" in path:
        return Raw([b"data: " + json.dumps(_GEMINI_REPLY).encode() + b"\r\n\r\n"])
    if ":generateContent" in path:
        return Raw.json(_GEMINI_REPLY)
    protocol = {"completions": CHAT, "responses": RESPONSES}.get(path.rpartition("/")[2], MESSAGES)
    if request.body.get("stream"):
        return Raw(replies.frames(protocol, ANSWER, "m"))
    return Raw.json(replies.whole(protocol, ANSWER, "m"))


def signed_url(bedrock_key):
    return unquote(base64.b64decode(bedrock_key.removeprefix("bedrock-api-key-")).decode())

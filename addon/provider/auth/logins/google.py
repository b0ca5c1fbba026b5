"""An access token from Google's Application Default Credentials."""

import math
from datetime import UTC
from typing import Any

import google.auth
from google.auth.transport.requests import Request

from crosswire.addon.provider.auth.logins import Token
from crosswire.addon.provider.destination import TokenSource

ADVICE = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS where Crosswire runs."

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def fetch(source: TokenSource) -> Token:
    credentials: Any  # Its methods have no annotations.
    credentials, _ = google.auth.default(scopes=[source.scope or _SCOPE])
    credentials.refresh(Request())
    expires_at = math.inf
    if credentials.expiry:
        expires_at = credentials.expiry.replace(tzinfo=UTC).timestamp()
    headers = []
    if credentials.quota_project_id:
        headers.append((b"x-goog-user-project", credentials.quota_project_id.encode()))
    return Token(credentials.token, expires_at, scheme="bearer", headers=tuple(headers))

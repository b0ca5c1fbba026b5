"""A Microsoft Entra token, from whatever credentials azure-identity finds."""

from azure.identity import DefaultAzureCredential

from crosswire.addon.provider.auth.logins import Token
from crosswire.addon.provider.destination import TokenSource

ADVICE = (
    "Run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET where Crosswire runs, "
    "or give the provider an `api_key`."
)

_SCOPE = "https://ai.azure.com/.default"


def fetch(source: TokenSource) -> Token:
    # A new credential each time, since one that is kept would answer from its cache with the token that was rejected.
    with DefaultAzureCredential() as credential:
        token = credential.get_token(source.scope or _SCOPE)
    return Token(token.token, token.expires_on, scheme="bearer")

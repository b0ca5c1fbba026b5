"""A short-term Bedrock key, which is signed on this machine with whatever credentials botocore finds."""

import time
from datetime import timedelta

from aws_bedrock_token_generator import provide_token

from crosswire.addon.provider.auth.logins import Token
from crosswire.addon.provider.destination import TokenSource

ADVICE = (
    "Run `aws sso login` or `aws configure`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK where Crosswire runs. "
    "`aws sts get-caller-identity` shows what is wrong."
)

# A key ends with the credentials that signed it, and botocore renews those that have less than ten minutes left.
_LIFETIME_SECONDS = 600
_SIGNED_FOR = timedelta(hours=1)  # Longer, in case this machine's clock is behind.


def fetch(source: TokenSource) -> Token:
    expires_at = time.time() + _LIFETIME_SECONDS
    return Token(provide_token(region=source.region, expiry=_SIGNED_FOR), expires_at)

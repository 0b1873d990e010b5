"""The single source of Google credentials."""

import os
from collections.abc import Sequence

lazy import google.auth
lazy from google.auth.credentials import Credentials
lazy from google.oauth2.credentials import Credentials as TokenCredentials

CLOUD_PLATFORM_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
# Data Fusion's role-based access control identifies a service account by the e-mail address in its token.
USERINFO_EMAIL_SCOPE = "https://www.googleapis.com/auth/userinfo.email"


def get_google_credentials(scopes: Sequence[str] = (CLOUD_PLATFORM_SCOPE, USERINFO_EMAIL_SCOPE)) -> Credentials:
    """Return credentials for GOOGLE_OAUTH_ACCESS_TOKEN, which Pulumi's gcp provider also reads, or the default ones."""
    if token := os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN", "").strip():
        return TokenCredentials(token)  # type: ignore[no-untyped-call]
    credentials: Credentials = google.auth.default(scopes=scopes)[0]
    return credentials

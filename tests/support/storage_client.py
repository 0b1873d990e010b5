"""The real Cloud Storage client, configured for an emulator."""

from fusion_runtime.clients.storage import StorageClient
from fusion_runtime.credentials import get_google_credentials


def create_storage_client(monkeypatch, url):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "test-token")
    return StorageClient("test", get_google_credentials())

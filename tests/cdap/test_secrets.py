import pytest

from stack.cdap.secrets import is_secret


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("password", "hunter2"),
        ("password", "${user}hunter2${suffix}"),
        ("clientSecret", "abc"),
        ("serviceAccountJSON", '{"type": "service_account"}'),
        ("connectionString", "jdbc:postgresql://db/shop?user=a&password=hunter2"),
        ("connectionString", "mongodb://reader:hunter2@db/shop"),
        ("connectionArguments", "ssl=true;PWD=hunter2"),
        ("connectionString", "jdbc:oracle:thin:reader/hunter2@db:1521:shop"),
        ("headers", "Authorization:Bearer abcdefgh1234"),
        ("key", "-----BEGIN PRIVATE KEY-----"),
    ],
)
def test_plaintext_secret_is_detected(name, value):
    assert is_secret(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("password", "${secure(db-password)}"),
        ("password", "${secure(${env}-password)}"),
        ("password", ""),
        ("accountKey", "auto-detect"),
        ("tokenUrl", "https://example.com:8443/token"),
        ("connectionString", "jdbc:postgresql://db:5432/shop?password=${secure(db)}"),
        ("directives", "drop :password\nsend-to-error password==null"),
    ],
)
def test_reference_or_mention_is_not_secret(name, value):
    assert not is_secret(name, value)

import re

import pytest

from stack.importer.converter import import_export
from stack.importer.export import read_export
from tests.support.studio_exports import assert_round_trip, build_export, build_sink, build_source


@pytest.mark.parametrize(
    ("name", "value", "preserved_text"),
    [
        ("password", "hunter2xyz", ""),
        ("serviceAccountJSON", '{"private_key": "hunter2xyz"}', ""),
        ("clientSecret", "hunter2xyz", ""),
        ("password", "${user}hunter2xyz", ""),
        ("accessKey", "hunter2xyz", ""),
        ("connectionString", "jdbc:mysql://db/x?user=me&password=hunter2xyz&ssl=true", "&ssl=true"),
        ("connectionString", "jdbc:oracle:thin:me/hunter2xyz@db:1521/x", "@db:1521/x"),
        ("url", "https://me:hunter2xyz@example.com/${path}", "@example.com/${path}"),
        ("headers", "Accept:text/csv\nAuthorization:Bearer hunter2xyz", "Accept:text/csv"),
        ("fileSystemProperties", '{"fs.s3a.secret.key": "hunter2xyz", "a": "b"}', '"a": "b"'),
    ],
)
def test_secret_becomes_secure_key_reference(name, value, preserved_text):
    imported_spec = import_export(read_export(build_export(build_source(**{name: value}), build_sink()), "p"))

    assert "hunter2xyz" not in imported_spec.text
    assert f"${{secure(p-in-{name.lower()})}}" in imported_spec.text
    assert preserved_text in imported_spec.text
    assert any(f"secure key 'p-in-{name.lower()}'" in warning for warning in imported_spec.warnings)


def test_non_secret_with_secret_like_name_is_preserved(tmp_path):
    properties = {
        "tokenUrl": "https://example.com/t",
        "password": "${secure(k)}",
        "relationTableKey": "id",
        "secret": "",
    }

    assert assert_round_trip(tmp_path, build_export(build_source(), build_sink(**properties)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dbPass", "hunter2"),
        ("consumerKey", "hunter2"),
        ("url", "https://me:hunter2@hunter2@example.com/"),
        ("url", "jdbc:sqlserver://db:1433;user=a@b;password={x;hunter2};ssl=true"),
        ("connectionArguments", "password=x,y&z hunter2;ssl=true"),
        ("path", "s3a://ID:x/hunter2@bucket/a"),
        ("query", "CREATE USER a IDENTIFIED BY 'hunter2'"),
        ("command", "curl -u me:hunter2 example.com --token hunter2"),
        ("script", f"var k = 'AIza{'hunter2' * 5}'"),
        ("headers", "Accept:text/csv\nCookie:sid=hunter2"),
        ("requestBody", "<Password>hunter2</Password>"),
        ("requestBody", r'{"inner": "{\"password\":\"hunter2\"}"}'),
        ("fileSystemProperties", '{"fs.azure.account.key.me.blob.core.windows.net": "hunter2"}'),
    ],
)
def test_secret_is_removed_completely(name, value):
    assert (
        "hunter2" not in import_export(read_export(build_export(build_source(**{name: value}), build_sink()), "p")).text
    )


def test_secrets_with_similar_names_get_distinct_keys():
    properties = {"password": "a", "password_3": "b", "Password": "c"}

    text = import_export(read_export(build_export(build_source(**properties), build_sink()), "p")).text

    assert len(set(re.findall(r"secure\((.*?)\)", text))) == 3

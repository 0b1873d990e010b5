import pytest

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.ingest.formats.parquet.files import write_staged_file
from stack.schema.types import LONG, STRING, Column
from tests.support.ingestion import ingest_bytes
from tests.support.real.parity import ParityPipelineBuilder, ParityRun

pytestmark = pytest.mark.real


def test_cdap_parquet_plugin_reads_staged_files(cdap_url, cdap_namespace, tmp_path):
    text = 'id,full_name,amount\n1,"Zoë\n👩",\nshort\n'
    (tmp_path / "staged").mkdir()
    for name, data in {"some": text, "none": "id,full_name,amount\n"}.items():
        with (tmp_path / "staged" / f"{name}.parquet").open("wb") as sink:
            write_staged_file(ingest_bytes(data).batches, sink)
    expected = ingest_bytes(text).batches.read_all()
    schema = tuple(Column(name, LONG if name == "_record" else STRING) for name in expected.column_names)
    builder = ParityPipelineBuilder(tmp_path)
    builder.add_file_sink("rows", [builder.add_file_source("staged", tmp_path / "staged", "parquet", schema)])
    parity_run = ParityRun(
        CdapClient(cdap_url, cdap_namespace), "staged", builder.build_document(), tmp_path
    ).assert_completed()
    assert sorted(parity_run.assert_same_rows("rows"), key=lambda row: row["_record"]) == expected.to_pylist()

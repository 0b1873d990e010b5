import pytest

from stack.compiler.project import compile_pipeline
from stack.compiler.serializer import KRYO_ARGUMENT, build_serializer_preferences
from tests.support.projects import write_specs


@pytest.mark.parametrize(("function", "expected"), [("CollectList", {KRYO_ARGUMENT: "false"}), ("Sum", {})])
def test_kryo_is_disabled_only_for_array_aggregation(tmp_path, function, expected):
    spec = f"""
        sources: {{a: {{upload: a/*.csv, columns: {{k: string, v: long}}}}}}
        steps: [{{group_by: k, aggregate: {{all: {function}(v)}}}}]
        sinks: [{{table: d.t, mode: replace}}]
        """

    assert build_serializer_preferences(compile_pipeline(write_specs(tmp_path, p=spec), "p")) == expected

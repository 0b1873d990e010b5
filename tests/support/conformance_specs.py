"""The shipped specs, plus the specs in tests/conformance, which cover the remaining source, step and sink types."""

from stack.compiler.models import CompiledPipeline
from stack.compiler.project import compile_pipeline, list_pipeline_names
from tests.support.corpus import ROOT

PROJECT_ROOTS = {name: root for root in (ROOT, ROOT / "tests/conformance") for name in list_pipeline_names(root)}


def compile_conformance_spec(name: str) -> CompiledPipeline:
    return compile_pipeline(PROJECT_ROOTS[name], name)


# A Dataprep pipeline has no CDAP JSON.
CDAP_PIPELINE_NAMES = [name for name in PROJECT_ROOTS if name != "customers_dataprep"]

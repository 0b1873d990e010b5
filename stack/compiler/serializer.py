"""Disables Kryo where Spark would serialize an array.

CDAP's Kryo serializer writes an empty array's length twice and reads it once, so the fields after it are misread.
"""

from stack.cdap.graph import StageType
from stack.compiler.models import CompiledPipeline
from stack.schema.types import Schema

KRYO_ARGUMENT = "spark.cdap.pipeline.dataset.kryo.enable"


def build_serializer_preferences(pipeline: CompiledPipeline) -> dict[str, str]:
    """Build the preferences that disable Kryo, if `pipeline` needs that.

    CDAP reads the setting only from runtime arguments, so it cannot be part of the JSON.
    """
    stages = pipeline.document["config"]["stages"] if pipeline.document else ()
    has_aggregator = any(stage["plugin"]["type"] == StageType.AGGREGATOR for stage in stages)
    return {KRYO_ARGUMENT: "false"} if has_aggregator and any(map(_has_array, pipeline.schemas.values())) else {}


def _has_array(schema: Schema) -> bool:
    return any(column.type.items or _has_array(column.type.fields) for column in schema)

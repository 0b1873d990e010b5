"""Reads the JSON that Studio exports."""

import json
from pathlib import Path
from typing import Any

from stack.errors import FusionError

MAX_BYTES = 50_000_000


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise FusionError(f"the file is larger than {MAX_BYTES:,} bytes, the limit for a pipeline")
    return parse_json(path.read_bytes())


def parse_json(text: str | bytes) -> Any:
    try:
        document = json.loads(text)
        json.dumps(document, ensure_ascii=False).encode()  # fails on an unpaired surrogate
    except (ValueError, RecursionError) as error:
        raise FusionError(f"not valid JSON: {error}") from None
    return document

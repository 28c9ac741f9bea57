"""Check a RayCluster against KubeRay's definition. Usage: check_ray_cluster.py CRD MANIFEST"""

import sys
from pathlib import Path
from typing import Any

import jsonschema
import yaml


def closed(schema: Any) -> Any:
    """Kubernetes drops a field that it does not know, so a misspelt one must fail here."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    has_fields = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False, **schema} if has_fields else schema


definition, manifest = (yaml.safe_load(Path(name).read_text()) for name in sys.argv[1:3])
schemas = {one["name"]: one["schema"]["openAPIV3Schema"] for one in definition["spec"]["versions"]}
validator = jsonschema.Draft4Validator(closed(schemas[manifest["apiVersion"].partition("/")[2]]))
problems = [f"{error.json_path}: {error.message}" for error in validator.iter_errors(manifest)]
sys.exit("\n".join(problems) or None)

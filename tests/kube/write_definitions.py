"""Writes CustomResourceDefinitions from the packages that `make operators` has installed in a folder.

Dask's package has its definitions. Kubeflow's have Python models, which are generated from the same Go
types as their definitions. A schema made from those has every field and type, but no defaults or CEL rules.
"""

import importlib
import json
import shutil
import sys
from importlib import metadata
from pathlib import Path

# By package: each kind, and the model of its spec.
MODELS = {
    "kubeflow_trainer_api": {
        "trainer.kubeflow.org/v1alpha1/TrainJob": "TrainerV1alpha1TrainJobSpec",
        "jobset.x-k8s.io/v1alpha2/JobSet": "JobsetV1alpha2JobSetSpec",
    },
    "kubeflow_spark_api": {
        "sparkoperator.k8s.io/v1beta2/SparkApplication": "SparkV1beta2SparkApplicationSpec",
    },
}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


def structural(schema, models):
    """Turn a JSON schema of pydantic's into one that Kubernetes takes, with no references or nulls."""
    if "anyOf" in schema:
        choices = [each for each in schema["anyOf"] if each.get("type") != "null"]
        return structural(choices[0], models) if len(choices) == 1 else ANYTHING
    if "$ref" in schema:
        return structural(models[schema["$ref"].rpartition("/")[2]], models)
    # The generator wraps a value that has one of several types, as a quantity does.
    if "type" not in schema or "actual_instance" in schema.get("properties", ()):
        return ANYTHING
    found = {key: schema[key] for key in ("type", "required") if key in schema}
    if "properties" in schema:
        found["properties"] = {key: structural(each, models) for key, each in schema["properties"].items()}
    elif "items" in schema:
        found["items"] = structural(schema["items"], models)
    elif isinstance(schema.get("additionalProperties"), dict):
        found["additionalProperties"] = structural(schema["additionalProperties"], models)
    elif schema["type"] == "object":
        found |= ANYTHING
    return found


def definition(key, model):
    group, version, kind = key.split("/")
    schema, plural = model.model_json_schema(), f"{kind.lower()}s"
    properties = {"spec": structural(schema, schema["$defs"]), "status": {"type": "object", **ANYTHING}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    served["schema"] = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
    }


def main(folder):
    written = folder / "definitions"
    chart = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"
    shutil.copytree(metadata.distribution("dask-kubernetes").locate_file(chart), written / "dask-kubernetes")
    for release in sorted((folder / "models").iterdir()):
        (package,) = (name for name in MODELS if (release / name).exists())
        sys.path.insert(0, str(release))
        models = importlib.import_module(f"{package}.models")
        (written / release.name).mkdir()
        for key, name in MODELS[package].items():
            file = written / release.name / f"{key.rpartition('/')[2].lower()}.yaml"
            file.write_text(json.dumps(definition(key, getattr(models, name))))
        # The next release of the package has the same modules.
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Stand-ins for Volcano's CRDs: the same names, scopes and subresources, and any content."""

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _definition(kind, api_version, scope, short_name, *, status):
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural, "shortNames": [short_name]},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "schema": {"openAPIV3Schema": _ANYTHING},
                    "subresources": {"status": {}} if status else {},
                }
            ],
        },
    }


VOLCANO_CRDS = [
    _definition("Job", "batch.volcano.sh/v1alpha1", "Namespaced", "vcjob", status=True),
    _definition("PodGroup", "scheduling.volcano.sh/v1beta1", "Namespaced", "pg", status=False),
    _definition("Queue", "scheduling.volcano.sh/v1beta1", "Cluster", "q", status=True),
    _definition("HyperNode", "topology.volcano.sh/v1alpha1", "Cluster", "hn", status=True),
]

"""Settings that make the lab's components refuse what GKE and Talos refuse."""

import json

CRITICAL_CLASSES = ["system-node-critical", "system-cluster-critical"]
# For a kubelet's `setup`.
READ_ONLY_ETC = "mount -o remount,bind,ro /etc"


def strict_admission(folder):
    """An API server's flag, for GKE's quota rule and Talos's Pod Security level."""
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": CRITICAL_CLASSES}
    quota = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
    }
    security = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": "baseline"},
    }
    config = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [
            {"name": "ResourceQuota", "configuration": quota},
            {"name": "PodSecurity", "configuration": security},
        ],
    }
    (folder / "admission.json").write_text(json.dumps(config))
    return f"--admission-control-config-file={folder / 'admission.json'}"


def add_privileged_namespace(cluster, name):
    cluster.add_namespace(name)
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=privileged")


def wait_for_event(wait, cluster, reason, words):
    def find():
        return [
            each
            for each in cluster.list("/api/v1/events")
            if each["reason"] == reason and words in each["message"]
        ]

    wait(find, f"an Event {reason} that says: {words}")

"""The manifests, before a real API server. No pod is run."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme

from corestage.deployment.config import load_preset
from tests.support.programs import run
from tests.support.servers import free_port, running, wait_for

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"

pytestmark = pytest.mark.slow  # it starts Kubernetes


@pytest.fixture
def kubectl(tmp_path):
    if not (shutil.which("kube-apiserver") and shutil.which("etcd")):
        pytest.skip("kube-apiserver and etcd are not on the PATH")
    store, peers, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    trustme.CA().private_key_pem.write_to_path(key := tmp_path / "key.pem")
    (tmp_path / "tokens").write_text("token,tester,1,system:masters\n")
    etcd = f"""etcd --data-dir={tmp_path}/etcd --log-level=fatal --listen-peer-urls={peers}
        --listen-client-urls={store} --advertise-client-urls={store}"""
    api = f"""kube-apiserver --etcd-servers={store} --cert-dir={tmp_path} --secure-port={port}
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --service-account-key-file={key} --service-account-signing-key-file={key}
        --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24
        --token-auth-file={tmp_path}/tokens"""
    flags = f"""--server=https://127.0.0.1:{port} --token=token --cache-dir={tmp_path}/cache
        --certificate-authority={tmp_path}/apiserver.crt --warnings-as-errors""".split()
    with running(etcd.split()), running(api.split()):
        wait_for(lambda: not subprocess.run(["kubectl", *flags, "get", "--raw=/readyz"]).returncode)
        yield lambda *arguments: run("kubectl", *flags, *arguments)


def test_they_are_accepted_under_the_strictest_pod_security_and_fit_together(kubectl, tmp_path):
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    kubectl("apply", "--validate=strict", "--kustomize", MANIFESTS)
    assert "wyoming" not in kubectl("get", "deployments,services", "--output=json").lower()
    file = shutil.copytree(MANIFESTS, tmp_path / "edited") / "kustomization.yaml"
    file.write_text(file.read_text().replace("components: []", "components: [wyoming]"))
    kubectl("apply", "--validate=strict", "--kustomize", file.parent)
    items = json.loads(kubectl("get", "deployments,services,hpa", "--output=json"))["items"]
    found = {(item["kind"], item["metadata"]["name"]): item["spec"] for item in items}
    front = found["Deployment", "corestage"]["template"]["spec"]["containers"][0]
    assert {"name": "CORESTAGE_WYOMING_PORT", "value": "10300"} in front["env"]
    assert {port["containerPort"] for port in front["ports"]} == {50051, 8000, 10300}
    wyoming = found["Service", "corestage-wyoming"]
    assert wyoming["selector"] == found["Service", "corestage"]["selector"]
    for stage in load_preset("starter").stages:
        name = f"corestage-{stage}"
        pod, service = found["Deployment", name]["template"], found["Service", name]
        (container,) = pod["spec"]["containers"]
        assert f"--remote={stage}={name}:50051" in front["args"]
        assert (service["clusterIP"], service["selector"]) == ("None", pod["metadata"]["labels"])
        assert service["selector"]["app.kubernetes.io/component"] == stage
        assert container["resources"]["limits"] == container["resources"]["requests"]
        variables = {given["name"] for given in container["env"]}
        assert variables >= {"STAGE", "CORESTAGE_API_KEY", "HF_TOKEN", "HF_ENDPOINT"}
    target = found["HorizontalPodAutoscaler", "corestage-whisper"]["scaleTargetRef"]
    assert (target["kind"], target["name"]) in found

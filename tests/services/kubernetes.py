"""A Kubernetes API server with its etcd. It checks and stores what is applied; no pod runs."""

import json
import os
import secrets
import subprocess

import trustme

from tests.services import install
from tests.services.service import LocalService, free_port


class Etcd(LocalService):
    program = "etcd"

    def executable(self) -> str:
        return str(install.kubernetes() / self.program)

    def arguments(self) -> list[str]:
        own, peer = f"http://{self.address}", f"http://127.0.0.1:{free_port()}"
        return [
            f"--listen-client-urls={own}",
            f"--advertise-client-urls={own}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]


class ApiServer(LocalService):
    program = "kube-apiserver"

    def __init__(self, etcd: Etcd) -> None:
        super().__init__()
        self._etcd, authority, token = etcd, trustme.CA(), secrets.token_hex()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(self.folder / "server.pem")
        certificate.private_key_pem.write_to_path(self.folder / "key.pem")
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://{self.address}", "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        # For kubectl and helm, which then know of no other cluster.
        self.environment = os.environ | {
            "KUBECONFIG": str(self.folder / "kubeconfig"),
            "KUBECACHEDIR": str(self.folder / "cache"),
            "PATH": f"{install.kubernetes()}{os.pathsep}{os.environ['PATH']}",
        }

    def executable(self) -> str:
        return str(install.kubernetes() / self.program)

    def arguments(self) -> list[str]:
        return [
            f"--etcd-servers=http://{self._etcd.address}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # which refuses a loopback address
            f"--secure-port={self.port}",
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=key.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-cluster-ip-range=10.96.0.0/24",
        ]

    def ready(self) -> bool:
        asking = ["kubectl", "get", "--raw=/readyz", "--request-timeout=10s"]
        return (
            super().ready()
            and not subprocess.run(asking, env=self.environment, capture_output=True).returncode
        )

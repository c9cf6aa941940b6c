import shutil
import sys
import zipfile
from pathlib import Path

from tests.deploy.tools import DEPLOY, ROOT, compose_services, load, run


def test_ports_are_on_loopback_and_mounted_files_exist():
    services = compose_services().values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(
        Path(volume["source"]).exists() for service in services for volume in service.get("volumes", [])
    )


def test_prometheus_scrapes_every_worker():
    workers = [name for name, s in compose_services().items() if "worker" in (s.get("command") or [])]
    (job,) = load("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"{name}:8470" for name in sorted(workers)]}]


def test_what_the_dockerfile_copies_builds_a_whole_wheel(tmp_path):
    source = tmp_path / "source"
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines()]
    copied = [
        path for words in lines if words[:1] == ["COPY"] and "--" not in words[1] for path in words[1:-1]
    ]
    for path in copied:
        assert f"!{path}\n" in (DEPLOY / "Dockerfile.dockerignore").read_text()
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / path).is_dir():
            shutil.copytree(ROOT / path, source / path, symlinks=True)
        else:
            shutil.copy(ROOT / path, source / path)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert (
            wheel.read("cohortwatch_streams/render/page/runbook.md")
            == (ROOT / "docs/runbook.md").read_bytes()
        )

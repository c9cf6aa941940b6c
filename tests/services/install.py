"""Finds the programs that tests run, and installs those that the machine lacks.

Servers are unpacked into .services/, since installing their Debian packages would also start them as daemons.
"""

import fcntl
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOME = Path(__file__).parents[2] / ".services"
DEBIAN = HOME / "debian"
PACKAGES = {
    "redis-server": "redis-server redis-tools",
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "amtool": "prometheus-alertmanager",
}
CONDA_PACKAGES = {"helm": "kubernetes-helm=4.2.0", "docker-compose": "docker-compose=5.5.1"}
TOOL_PATH = os.pathsep.join([str(DEBIAN / "usr/bin"), *(str(HOME / name / "bin") for name in CONDA_PACKAGES)])


def program(name: str) -> str:
    """The path of a program in PACKAGES."""
    with _installing():
        if not _find(name):
            _unpack(PACKAGES[name])
    return _find(name)


def environment() -> dict[str, str]:
    """What unpacked programs need in order to find their libraries."""
    if not DEBIAN.exists():
        return dict(os.environ)
    libraries = [DEBIAN / root / sysconfig.get_config_var("MULTIARCH") for root in ("usr/lib", "lib")]
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}


def kafka_jars() -> Path:
    jars = HOME / "kafka-4.3.0"
    with _installing():
        if not (shutil.which("java") and (jars.exists() or shutil.which("mvn"))):
            _apt_install("default-jre-headless", "maven")
        if not jars.exists():
            partial = HOME / "kafka-partial"
            pom = Path(__file__).with_name("pom.xml")
            _run("mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={partial}")
            partial.rename(jars)
    return jars


def tools() -> None:
    """Puts the programs that tests call by name in TOOL_PATH, unless they are on PATH already."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    with _installing():
        if shutil.which("apt-get"):
            for name in ("promtool", "amtool"):
                if not _find(name):
                    _unpack(PACKAGES[name])
            if not any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
                _apt_install("chromium")
        for name, package in CONDA_PACKAGES.items():
            if conda and not _find(name):
                channel = ["--override-channels", "-c", "conda-forge"]
                _run(conda, "create", "-q", "-y", "-p", HOME / name, *channel, package)
    for name in ("promtool", "amtool", *CONDA_PACKAGES):
        if not _find(name):
            print(f"{name} cannot be installed here; the tests of deploy/ need it on PATH.")


def _apt_install(*packages: str) -> None:
    _require_apt(" and ".join(packages))
    apt = [*_as_root(), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qqy"]
    _run(*apt, "update")
    _run(*apt, "install", "--no-install-recommends", *packages)


def _find(name: str) -> str:
    upstream = name.removeprefix("prometheus-")
    return shutil.which(name) or shutil.which(upstream) or shutil.which(name, path=TOOL_PATH) or ""


def _unpack(package: str) -> None:
    """Fetches a package and its missing dependencies with a private apt state, which needs no root."""
    _require_apt(package)
    state = HOME / "apt"
    for folder in ("lists", "archives"):
        (state / folder / "partial").mkdir(parents=True, exist_ok=True)
    options = [f"-oDir::State::Lists={state / 'lists'}", f"-oDir::Cache={state}", "-oDebug::NoLocking=1"]
    wanted = ["--reinstall", "--no-install-recommends", *package.split()]
    _run("apt-get", *options, "-qq", "update")
    _run("apt-get", *options, "-qqy", "install", "--download-only", *wanted)
    for archive in (state / "archives").glob("*.deb"):
        _run("dpkg", "-x", archive, DEBIAN)
        archive.unlink()
    # Debian's build of Alertmanager reads its default templates from this one place.
    templates = Path("usr/share/prometheus/alertmanager")
    unpacked = list((DEBIAN / templates).glob("*.tmpl"))
    if unpacked and not ("/" / templates / "default.tmpl").exists():
        _run(*_as_root(), "install", "-D", "-m644", "-t", "/" / templates, *unpacked)


def _as_root() -> list[str]:
    return [] if os.geteuid() == 0 else ["sudo"]


def _require_apt(wanted: str) -> None:
    if not shutil.which("apt-get"):
        raise RuntimeError(f"the tests need {wanted}, and without apt-get you must install it on PATH")


def _run(*words: str | Path) -> None:
    subprocess.run(words, check=True)


@contextmanager
def _installing() -> Iterator[None]:
    HOME.mkdir(exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield

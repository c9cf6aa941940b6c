"""Finds the programs that tests run, and installs those that the machine lacks.

Servers are unpacked into .services/, since installing their Debian packages would also start them as daemons.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOME = Path(__file__).parents[2] / ".services"
DEBIAN = HOME / "debian"
PACKAGES = {
    "faketime": "faketime libfaketime",
    "redis-server": "redis-server redis-tools",
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "amtool": "prometheus-alertmanager",
}
CONDA_PACKAGES = {"helm": "kubernetes-helm=4.2.0", "docker-compose": "docker-compose=5.5.1"}
KUBERNETES = "kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16"
FOR_THE_PAGE = {"firefox": "firefox-esr", "pdftotext": "poppler-utils", "npm": "npm"}
APICURIO = "2.3.1.Final"
TOOL_PATH = os.pathsep.join([str(DEBIAN / "usr/bin"), *(str(HOME / name / "bin") for name in CONDA_PACKAGES)])


def program(name: str) -> str:
    """The path of a program in PACKAGES. With COHORTWATCH_PROMETHEUS=3, Prometheus's are Debian's newest."""
    with _installing():
        if os.environ.get("COHORTWATCH_PROMETHEUS") == "3" and PACKAGES[name].startswith("prometheus"):
            return str(_newest_prometheus() / name)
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


def apicurio_jar() -> Path:
    folder = HOME / f"apicurio-{APICURIO}"
    kafka_jars()  # for Java
    with _installing():
        if not folder.exists():
            if not shutil.which("mvn"):
                _apt_install("maven")
            with _filling(folder) as partial:
                artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{APICURIO}:tar.gz:all"
                _run("mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={partial}")
                (archive,) = partial.glob("*.tar.gz")
                _run("tar", "-xzf", archive, "-C", partial)
                archive.unlink()
    return next(folder.glob("*-runner.jar"))


def kubernetes() -> Path:
    """The folder of kube-apiserver, kubectl and etcd."""
    folder = HOME / "kubernetes"
    with _installing():
        if not (folder / "bin/kube-apiserver").exists():
            if not _conda():
                raise RuntimeError("a Kubernetes API server comes from conda-forge; install micromamba")
            _conda_create(folder, *KUBERNETES.split())
    return folder / "bin"


def npm_package(pinned: str) -> Path:
    """The folder of its files. None of its scripts is run."""
    folder = HOME / pinned
    with _installing():
        if not folder.exists():
            with _filling(folder) as partial:
                _run("npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", partial, pinned)
                _run("tar", "-xzf", next(partial.glob("*.tgz")), "-C", partial)
    return folder / "package"


def tools() -> None:
    """Puts the programs that tests call by name in TOOL_PATH, unless they are on PATH already."""
    with _installing():
        if shutil.which("apt-get"):
            for name in ("promtool", "amtool"):
                if not _find(name):
                    _unpack(PACKAGES[name])
            if not any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
                _apt_install("chromium")
            if lacking := [package for name, package in FOR_THE_PAGE.items() if not shutil.which(name)]:
                _apt_install(*lacking)
        for name, package in CONDA_PACKAGES.items():
            if _conda() and not _find(name):
                _conda_create(HOME / name, package)
    for name in ("promtool", "amtool", *CONDA_PACKAGES):
        if not _find(name):
            print(f"{name} cannot be installed here; the tests of deploy/ need it on PATH.")


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _conda_create(folder: Path, *packages: str) -> None:
    _run(_conda(), "create", "-q", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", *packages)


def _newest_prometheus() -> Path:
    """From the `unstable` suite of the machine's own Debian mirror. Go programs need no other package."""
    folder = HOME / "debian-unstable"
    if not folder.exists():
        _require_apt("Prometheus 3")
        sources = subprocess.check_output(["apt-get", "update", "--print-uris"], text=True)
        if not (mirror := re.search(r"'(\S+/debian)/dists/", sources)):
            raise RuntimeError("Prometheus 3 comes from a Debian mirror, and apt knows none")
        with _filling(folder) as partial, tempfile.TemporaryDirectory() as state:
            keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
            Path(state, "sources.list").write_text(f"deb [signed-by={keyring}] {mirror[1]} unstable main\n")
            settings = {
                "Dir::Etc::SourceList": f"{state}/sources.list",
                "Dir::Etc::SourceParts": os.devnull,
                "Dir::State::Lists": f"{state}/lists",
                "Dir::Cache": state,
                "Debug::NoLocking": 1,
                "Acquire::Languages": "none",
                "Acquire::Retries": 3,
            }
            Path(state, "lists/partial").mkdir(parents=True)
            apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
            _run(*apt, "update")
            subprocess.run(
                [*apt, "download", "prometheus", "promtool", "prometheus-alertmanager"], cwd=state, check=True
            )
            for archive in Path(state).glob("*.deb"):
                _run("dpkg", "-x", archive, partial)
    return folder / "usr/bin"


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """The folder appears only once it is whole."""
    partial = folder.with_name(f"{folder.name}-partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    yield partial
    partial.rename(folder)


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

"""Protobuf schemas as a registry gives them: compiled and in base64, or as the text that was registered."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from cohortwatch_streams.connections.registry import RegistryUnavailable

_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_SOURCE = "registered-schema.proto"  # a schema's own name is a producer's text, and so no path to write to
_COMPILE_SECONDS = 20


def load_file(pool: Any, name: str, texts: dict[str, str]) -> Any:
    """Adds a file to the pool, after those that it imports."""
    with suppress(KeyError):
        return pool.FindFileByName(name)
    if name not in texts:
        file = described(descriptor_pool.Default().FindFileByName(name))
    elif "{" in texts[name] or ";" in texts[name]:
        file = _from_source(pool, texts[name], {key: text for key, text in texts.items() if key != name})
    else:
        file = FileDescriptorProto.FromString(b64decode(texts[name]))
    file.name = name
    for dependency in file.dependency:
        load_file(pool, dependency, texts)
    return pool.AddSerializedFile(file.SerializeToString())


def described(file: Any) -> FileDescriptorProto:
    return FileDescriptorProto.FromString(file.serialized_pb)


def _from_source(pool: Any, source: str, texts: dict[str, str]) -> FileDescriptorProto:
    imports: dict[str, FileDescriptorProto] = {}
    for name in _IMPORT.findall(source):
        with suppress(KeyError):  # it may be in a comment; if not, the compiler will miss it
            imports |= {file.name: described(file) for file in _with_imports(load_file(pool, name, texts))}
    compiled = _compiled(source, FileDescriptorSet(file=imports.values()).SerializeToString())
    if compiled is None:
        raise ValueError("protoc refuses the schema")
    return FileDescriptorSet.FromString(compiled).file[0]


def _with_imports(file: Any) -> Iterator[Any]:
    for dependency in file.dependencies:
        yield from _with_imports(dependency)
    yield file


@lru_cache(100)
def _compiled(source: str, imports: bytes) -> bytes | None:
    """In a process of its own, so that no schema can end the worker."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "grpc_tools.protoc",
        "-I.",
        "--descriptor_set_in=in",
        "-oout",
        _SOURCE,
    ]
    try:
        with TemporaryDirectory() as folder:
            Path(folder, _SOURCE).write_text(source, "utf-8")
            Path(folder, "in").write_bytes(imports)
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS)
            return None if done.returncode else Path(folder, "out").read_bytes()
    except (OSError, subprocess.TimeoutExpired) as error:
        # No fault of the message, which must therefore be read again and not rejected.
        raise RegistryUnavailable(
            f"a Protobuf schema cannot be compiled for now ({type(error).__name__})"
        ) from None

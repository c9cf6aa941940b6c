"""`cohortwatch schema`"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "To use it, start a monitor file with: # yaml-language-server: $schema=FILE"


def run(arguments: argparse.Namespace) -> int:
    import json

    import msgspec

    from cohortwatch.monitor.spec import Monitor

    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Monitor)}
    print(json.dumps(json.loads(json.dumps(schema), object_hook=_any_scalar), indent=2))
    return 0


def _any_scalar(node: dict[str, object]) -> dict[str, object]:
    """What an editor takes for a number or a boolean is read as text wherever text is expected."""
    return node | {"type": ["string", "number", "boolean"]} if node.get("type") == "string" else node

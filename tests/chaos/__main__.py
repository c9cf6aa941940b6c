import argparse
from functools import partial

from tests.chaos.rig import run

parser = argparse.ArgumentParser(
    prog="python -m tests.chaos", description="Run workers through seeded faults."
)
parser.add_argument("--faults", type=int, default=50)
parser.add_argument("--seed", type=int, default=1)
arguments = parser.parse_args()
for name, value in run(arguments.faults, arguments.seed, partial(print, flush=True)).items():
    print(f"{name}: {value}")

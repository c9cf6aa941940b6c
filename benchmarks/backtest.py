"""A daily backtest of a year with 300 cohorts, against one audit of the same files."""

import argparse

from benchmarks.audit import command, exported
from benchmarks.exports import Shape

parser = argparse.ArgumentParser("python -m benchmarks.backtest", description=__doc__)
parser.add_argument("--rows", type=int, default=2_000_000)

if __name__ == "__main__":
    shape = Shape(parser.parse_args().rows, regions=300, days=365)
    with exported(shape) as folder:
        audit, backtest = (command(name, shape, folder).cpu_seconds for name in ("audit", "backtest"))
    print(f"{shape.rows:,} predictions: audit {audit:.1f} CPU s, backtest {backtest:.1f}")
    print(f"{backtest / audit:.1f} times as much")

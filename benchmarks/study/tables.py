"""Results as Markdown."""

import numpy as np


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def share(flags):
    flags = list(flags)
    return f"{np.mean(flags):.1%} of {len(flags):,}"


def days(values):
    """The median, with the 10th and 90th percentiles."""
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9], method="higher")
    return f"{median:g} ({low:g} to {high:g})".replace("inf", "never")

"""The options that several commands share."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), options[::-1], command)


def traces_option(meaning: str) -> Decorator:
    """It takes 1e6. The campaign's own check refuses a fraction."""
    return click.option("--traces", type=float, metavar="INTEGER", help=meaning)


def out_option_for(default: str) -> Decorator:
    folder = click.Path(path_type=Path)
    return click.option("--out", type=folder, metavar="DIR", help=f"Output folder [{default}].")


def _orders(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(order) for order in text.split(",")]
    except ValueError:
        raise click.BadParameter("should be numbers with commas between, such as 1,2") from None


def _macros(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    parts = (text.partition("=") for text in texts)
    return {name: value if equals else "1" for name, equals, value in parts}


flag_options = together(
    click.option("--cflags", multiple=True, metavar="FLAGS", help="More compiler flags."),
    click.option(
        "--define",
        "-D",
        "defines",
        multiple=True,
        callback=_macros,
        metavar="NAME[=VALUE]",
        help="A macro.",
    ),
)
COMPILERS = click.Choice(["clang", "gcc"], case_sensitive=False)
build_options = together(
    click.option("--compiler", type=COMPILERS, help="The bundled clang, or arm-none-eabi-gcc."),
    flag_options,
)
battery_options = together(
    click.option(
        "--order", "orders", callback=_orders, metavar="1,2", help="Orders to test, up to 6."
    ),
    click.option("--bivariate", is_flag=True, default=None, help="Also test pairs of samples."),
    click.option("--trivariate", is_flag=True, default=None, help="Also test triples."),
    click.option("--max-distance", type=int, help="Only pairs and triples at most this far apart."),
    click.option("--chi2", is_flag=True, default=None, help="Also compare whole distributions."),
    click.option(
        "--halves",
        is_flag=True,
        default=None,
        help="Classic TVLA: a leak passes 4.5 in both halves.",
    ),
    click.option("--snr", metavar="FIELD", help="Signal-to-noise ratio by, say, 'plaintext[0]'."),
)
seed_option = click.option("--seed", type=int, help="Seed of all inputs, masks and noise.")
model_option = click.option(
    "--model", help="cortex-m4, cortex-m4-strict, value, timing, or a model file."
)
out_option = out_option_for("results/NAME")
jobs_option = click.option("--jobs", type=int, help="Threads [all cores].")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the traces over a Dask cluster."
)


campaigns_argument = click.argument("campaigns", nargs=-1, required=True, metavar="CAMPAIGN...")
shares_option = click.option("--shares", type=int, help="Shares of every shared buffer.")

"""`steadrun models`."""

from typing import Annotated, Any

import typer

from steadrun.cli.options import Json
from steadrun.cli.output import write, write_json
from steadrun.providers.endpoints import chosen_model, endpoint_names, has_key
from steadrun.providers.models_file import Overrides, overrides_of
from steadrun.providers.registry import entry_of
from steadrun.providers.vendors import FAKE, VENDORS, name_of, vendor_of
from steadrun.settings import Settings, load_settings

Which = Annotated[
    str | None,
    typer.Argument(metavar="[VENDOR|MODEL]", help="List all of a vendor's models, or one model."),
]

_HEADINGS = ("MODEL", "WINDOW", "OUTPUT", "$/M IN", "$/M OUT", "FILES", "KEY")


def models(which: Which = None, as_json: Json = False) -> int:
    """List models with their limits and prices: each vendor's default, and your own."""
    settings = load_settings()
    overrides = overrides_of(settings)
    names = dict.fromkeys(_names(which, settings, overrides))
    reports = [_report(model, settings, overrides) for model in names]
    if as_json:
        write_json(reports)
        return 0
    rows = [_HEADINGS, *map(_row, reports)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        write("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0


def _names(which: str | None, settings: Settings, overrides: Overrides) -> list[str]:
    own = [pattern for pattern, _ in overrides if "*" not in pattern]
    if which is None:
        chosen = filter(None, (settings.model, settings.lite_model))
        usual = (name for name, vendor in VENDORS.items() if vendor.default_model)
        return [*map(chosen_model, (*usual, *chosen)), *own]
    name = which.strip().lower()
    if name in endpoint_names(settings) and not (name in VENDORS and VENDORS[name].default_model):
        return [model for model in own if vendor_of(model) == name]
    model = chosen_model(which)
    vendor = vendor_of(model)
    if ":" in which or vendor not in VENDORS:
        return [model]
    from steadrun.providers.prices import listings

    catalogue = VENDORS[vendor].catalogue
    listed = (item.id for item in listings(catalogue) if not item.deprecated) if catalogue else ()
    ours = (name for name in own if vendor_of(name) == vendor)
    return [model, *ours, *(f"{vendor}:{name}" for name in listed)]


def _report(model: str, settings: Settings, overrides: Overrides) -> dict[str, Any]:
    entry, name = entry_of(model, overrides), vendor_of(model)
    vendor, tariff = VENDORS.get(name), entry.tariff
    kinds = ("input", "output", "cache_read", "cache_write")
    return {
        "model": model,
        "default": bool(vendor and vendor.default_model == name_of(model)),
        "has_key": None if model == FAKE else has_key(name, settings),
        **entry.card.model_dump(),
        "price": tariff and {kind: tariff.current(kind) for kind in kinds},
    }


def _row(report: dict[str, Any]) -> tuple[str, ...]:
    price = report["price"] or {}
    return (
        report["model"],
        *(f"{report[limit]:,}" if report[limit] else "?" for limit in ("window", "max_output")),
        *("?" if price.get(kind) is None else f"{price[kind]:g}" for kind in ("input", "output")),
        ", ".join(kind for kind in ("images", "pdfs") if report[kind]) or "none",
        {True: "set", False: "missing", None: "not needed"}[report["has_key"]],
    )

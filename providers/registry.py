"""What is known of each model: its family's facts, then the catalogue's, then the user's."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from steadrun.events.profile import ModelLimits
from steadrun.providers.cards import Card
from steadrun.providers.families import MAKERS, bare_name, known_facts, route_of
from steadrun.providers.models_file import Overrides, overrides_of, user_facts
from steadrun.providers.vendors import FAKE, VENDORS, Api, name_of, vendor_of
from steadrun.settings import Settings

if TYPE_CHECKING:
    from steadrun.providers.prices import Tariff


@dataclass(frozen=True, slots=True)
class ModelEntry:
    card: Card
    tariff: "Tariff | None"
    limits: ModelLimits


def limits_of(model: str, settings: Settings) -> ModelLimits:
    return entry_of(model, overrides_of(settings)).limits


@lru_cache(maxsize=1024)
def api_of(model: str, overrides: Overrides) -> Api:
    own, vendor = Card().knowing(*user_facts(model, overrides)), VENDORS.get(vendor_of(model))
    if vendor is None or "api" in own.model_fields_set:
        return own.api
    return route_of(_known_as(model, own)) or vendor.api


@lru_cache(maxsize=1024)
def entry_of(model: str, overrides: Overrides) -> ModelEntry:
    own, api = user_facts(model, overrides), api_of(model, overrides)
    known = _known_as(model, Card().knowing(*own))
    card = Card(api=api).knowing(*known_facts(known, api))
    window, tariff = _listed(known)
    card = card.knowing({"window": window or card.window}, *own)
    if card.price:
        from steadrun.providers.prices import Tariff

        tariff = Tariff.flat(card.price)
    limits = ModelLimits(
        window=card.window,
        max_output=card.max_output,
        input_usd=tariff.highest("input", "cache_read", "cache_write") if tariff else None,
        output_usd=tariff.highest("output") if tariff else None,
    )
    return ModelEntry(card, tariff, limits)


def _known_as(model: str, own: Card) -> str:
    return f"{vendor_of(model)}:{own.like}" if own.like else model


def _listed(model: str) -> "tuple[int | None, Tariff | None]":
    vendor, name = VENDORS.get(vendor_of(model)), name_of(model)
    if model == FAKE or (vendor and not vendor.catalogue):
        return None, None
    bare = bare_name(name)
    maker = next((maker for pattern, maker in MAKERS.items() if re.match(pattern, bare)), None)
    # OPENAI_BASE_URL often names one's own server, where an open model costs nothing.
    own = vendor.catalogue if vendor and (vendor.catalogue != "openai" or maker) else None
    for catalogue, listed_as in ((own, name), (maker, bare)):
        if catalogue:
            # It takes a third of a second to import, which a local model never needs.
            from steadrun.providers.prices import look_up

            if any(found := look_up(catalogue, listed_as)):
                return found
    return None, None

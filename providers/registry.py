"""What is known of each model: its family's facts, then the catalogue's, then the user's."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from steadrun.events.profile import ModelLimits
from steadrun.providers.cards import Card, family_facts
from steadrun.providers.overrides import Overrides, overrides_of, user_facts
from steadrun.providers.vendors import VENDORS, name_of, vendor_of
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
def entry_of(model: str, overrides: Overrides) -> ModelEntry:
    facts, tariff = family_facts(model), None
    vendor = VENDORS.get(vendor_of(model))
    # The catalogue takes a third of a second to import, which a local model never needs.
    if vendor and vendor.catalogue:
        from steadrun.providers.prices import look_up

        window, tariff = look_up(vendor.catalogue, name_of(model))
        facts["window"] = window or facts.get("window")
    card = Card(**facts | user_facts(model, overrides))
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

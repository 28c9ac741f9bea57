"""What tokens cost, from the prices that come with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from decimal import Decimal

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, TieredPrices, Usage

from steadrun.events.messages import Tokens
from steadrun.providers.cards import Price

MILLION = 1_000_000


class Tariff:
    """A model's prices, which may depend on the day, the hour and the length of the prompt."""

    def __init__(self, listing: ModelInfo) -> None:
        self._listing = listing

    @classmethod
    def flat(cls, price: Price) -> "Tariff":
        rates = {f"{name}_mtok": Decimal(str(rate)) for name, rate in price if rate is not None}
        return cls(ModelInfo("own", ClauseEquals("own"), prices=ModelPrice(**rates)))

    def cost(self, tokens: Tokens) -> float | None:
        """None if the vendor reported no usage, as no reply is made from nothing."""
        if not tokens.input and not tokens.output:
            return None
        usage = Usage(
            input_tokens=max(tokens.input, tokens.cached_input + tokens.cache_write),
            cache_read_tokens=tokens.cached_input,
            cache_write_tokens=tokens.cache_write,
            output_tokens=tokens.output,
        )
        return float(self._now().calc_price(usage)["total_price"])

    def current(self, kind: str) -> float | None:
        """Dollars for a million tokens of a short prompt, now."""
        return next(iter(_rates(self._now(), kind)), None)

    def highest(self, *kinds: str) -> float | None:
        """The most that one token of these kinds can ever cost."""
        listed = self._listing.prices
        prices = [listed] if isinstance(listed, ModelPrice) else [item.prices for item in listed]
        rates = [rate for price in prices for kind in kinds for rate in _rates(price, kind)]
        return max(rates) / MILLION if rates else None

    def _now(self) -> ModelPrice:
        return self._listing.get_prices(datetime.now(UTC))


def _rates(price: ModelPrice, kind: str) -> list[float]:
    rate = vars(price).get(f"{kind}_mtok")
    if isinstance(rate, TieredPrices):
        return [float(rate.base), *(float(tier.price) for tier in rate.tiers)]
    return [] if rate is None else [float(rate)]


def listings(catalogue: str) -> list[ModelInfo]:
    return next(vendor.models for vendor in get_snapshot().providers if vendor.id == catalogue)


def look_up(catalogue: str, name: str) -> tuple[int | None, Tariff | None]:
    """Return a model's window and its prices, as far as they are listed."""
    try:
        _, listing = get_snapshot().find_provider_model(name, None, catalogue, None)
    except LookupError:
        return None, None
    tariff = Tariff(listing)
    priced = tariff.highest("input") and tariff.highest("output")
    return listing.context_window, tariff if priced else None

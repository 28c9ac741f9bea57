"""`steadrun tenants` and `steadrun allowance`."""

from typing import Annotated

import typer

from steadrun.cli.options import Json, existing_store, runtime_for
from steadrun.cli.output import say, write, write_json
from steadrun.projections.allowance import Allowance
from steadrun.runtime.allowances import AllowanceLimits


def tenants(as_json: Json = False) -> None:
    """List the tenants that hold anything."""
    with runtime_for() as runtime:
        names = runtime.tenants() if existing_store(runtime) else []
    if as_json:
        return write_json(names)
    return write("\n".join(names)) if names else say("No tenants.")


def allowance(
    tokens: Annotated[int | None, typer.Option(help="Cap the tokens.")] = None,
    usd: Annotated[float | None, typer.Option(help="Cap the money.")] = None,
    per: Annotated[
        str | None, typer.Option(help="hour, day, week, month or ever. [default: month]")
    ] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Have no allowance.")] = False,
    as_json: Json = False,
) -> None:
    """Show a tenant's allowance, or replace it."""
    has_limits = (tokens, usd) != (None, None)
    if has_limits == lift and (lift or per):
        raise typer.BadParameter("give --tokens or --usd, with any --per, or else --lift.")
    with runtime_for() as runtime:
        if has_limits or lift:
            period = None if (per or "").lower() == "ever" else per or "month"
            found = runtime.client.set_allowance(
                AllowanceLimits.of(tokens=tokens, usd=usd, per=period)
            )
        else:
            found = runtime.allowance() if existing_store(runtime) else None
    if as_json:
        return write_json(found)
    return write(_described(found) if found else "No allowance.")


def _described(found: Allowance) -> str:
    spent = (
        [f"{found.spent.tokens:,} of {found.tokens:,} tokens"] if found.tokens is not None else []
    )
    spent += [f"${found.spent.usd:,.4f} of ${found.usd:,.2f}"] if found.usd is not None else []
    renewal = f"at {found.renews_at:%Y-%m-%d %H:%M} UTC" if found.renews_at else "never"
    return f"Spent {' and '.join(spent)}. It is renewed {renewal}."

"""A node's config, as the values that its block takes."""

import re

from pydantic import JsonValue

from steadrun.flows.blocks import Setting
from steadrun.kernel.strategies.flow_values import Unfit, as_text, coerced, schema_in

MAX_WAIT_SECONDS = 3600
SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "m": 60, "h": 3600}
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def setting_value(setting: Setting, given: JsonValue, where: str) -> JsonValue:
    match setting.kind:
        case "flag":
            if (word := as_text(given).strip().lower()) not in FLAGS:
                raise Unfit(f"{where} must be true or false")
            return FLAGS[word]
        case "duration":
            return seconds_in(as_text(given), where)
        case "schema":
            return schema_in(given, where)
        case "json" if isinstance(given, str) and given.lower() in FLAGS:
            return FLAGS[given.lower()]
    return coerced(given, "json" if setting.kind == "json" else "text", where)


def seconds_in(text: str, where: str) -> float:
    if not (parts := re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*(ms|s|m|h|)\s*", text.lower())):
        raise Unfit(f"{where} must be a time such as 250ms, 2s or 1m")
    if (seconds := float(parts[1]) * SECONDS[parts[2]]) > MAX_WAIT_SECONDS:
        raise Unfit(f"{where} is over the limit of {MAX_WAIT_SECONDS:,} seconds")
    return seconds

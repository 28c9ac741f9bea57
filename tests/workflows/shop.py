"""Tools that note what they did."""

from datetime import UTC, datetime

from steadrun import tool

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


class Shop:
    """`failing` maps an entry, such as "ship 17", to the error that its tool raises instead."""

    def __init__(self):
        self.done, self.failing = [], {}

        def make(name, **options):
            def act(item: str) -> str:
                if (entry := f"{name} {item}") in self.failing:
                    raise self.failing[entry]
                self.done.append(entry)
                return entry

            return tool(act, name=name, **options)

        self.release, self.refund, self.ship = make("release"), make("refund"), make("ship")
        self.look = make("look", effect="read")
        self.reserve = make("reserve", undo=self.release)
        self.charge = make("charge", undo=self.refund)
        self.sign = make("sign", approval=True)


def waits(result):
    return [(item.kind, item.tool) for item in result.pending]

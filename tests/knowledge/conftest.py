import pytest

from support.shell import write


@pytest.fixture(autouse=True)
def shop():
    for name in ("cart", "tax", "stock"):
        body = "".join(
            f"\n\ndef {name}_step{n}(amount):\n    return amount + {n}\n" for n in range(5)
        )
        write(f"shop/{name}.py", f'"""The {name}."""\nRATE = "{name}"\n{body}')

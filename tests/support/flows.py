"""Fixtures for the tests of flows and of the lab."""

import pytest

from support.shell import write


@pytest.fixture
def mail():
    """Tools that read and send mail. What is sent goes to sent.txt."""
    return write(
        "mail.py",
        '''
        from steadrun import tool

        @tool(effect="read")
        def fetch_inbox() -> str:
            """Read the newest email."""
            return "Can we meet on Monday?"

        @tool
        def send_email(body: str) -> str:
            """Send a reply."""
            with open("sent.txt", "a") as sent:
                print(body, file=sent)
            return "sent"
        ''',
    )

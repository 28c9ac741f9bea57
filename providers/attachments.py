"""Images and PDFs, on their way into a prompt."""

import base64
import os
from collections.abc import Iterable
from pathlib import Path

from steadrun.errors import SetupError
from steadrun.events.files import MAX_BYTES, MAX_MEGABYTES, File, viewable_type
from steadrun.events.messages import Attachment
from steadrun.providers.models_file import overrides_of
from steadrun.providers.registry import entry_of
from steadrun.settings import Settings


def attachment_of(source: str | os.PathLike[str] | bytes | File) -> Attachment:
    """Take a file's path or its content. The content decides the type, whatever the name says."""
    name: str | None
    if isinstance(source, File):
        shown, name, content = repr(source.name), source.name, source.data
    elif isinstance(source, bytes):
        shown, name, content = "the bytes", None, source
    elif isinstance(source, (str, os.PathLike)):
        shown, name, content = repr(os.fspath(source)), Path(source).name, _read(source)
    else:
        raise SetupError(f"an attachment is a path or bytes, not {type(source).__name__}")
    if len(content) > MAX_BYTES:
        raise SetupError(f"cannot attach {shown}: the limit is {MAX_MEGABYTES} MB")
    if media_type := viewable_type(content):
        name = name or f"attachment.{media_type.partition('/')[2]}"
        return Attachment(name=name, media_type=media_type, data=base64.b64encode(content).decode())
    cause = "not a PNG, JPEG, GIF, WebP or PDF" if content else "empty"
    raise SetupError(f"cannot attach {shown}: it is {cause}")


def _read(source: str | os.PathLike[str]) -> bytes:
    path, shown = Path(os.path.expanduser(source)), repr(os.fspath(source))
    try:
        # Opening a pipe would wait for its writer.
        if path.exists() and not path.is_file():
            raise SetupError(f"cannot attach {shown}: it is not a file")
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot attach {shown}: {getattr(error, 'strerror', error)}") from None


def check_attachments(attachments: Iterable[Attachment], model: str, settings: Settings) -> None:
    """Refuse what the model is known not to take."""
    for attachment in attachments:
        if not entry_of(model, overrides_of(settings)).card.takes(attachment.media_type):
            kind = "images" if attachment.media_type.startswith("image/") else "PDFs"
            raise SetupError(f"{model} takes no {kind}, so {attachment.name} cannot be attached")


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{attachment.data}"

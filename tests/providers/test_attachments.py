import base64
import os
from pathlib import Path

import pytest

from steadrun import SetupError
from steadrun.providers.attachments import MAX_BYTES, attachment_of, check_attachments
from steadrun.settings import load_settings

FILES = {
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/jpeg": b"\xff\xd8\xff\xe0",
    "image/gif": b"GIF89a",
    "image/webp": b"RIFF\n\0\0\0WEBP",
    "application/pdf": b"%PDF-1.7",
}


@pytest.mark.parametrize("media_type", FILES)
def test_the_content_decides_the_type(media_type):
    Path("Scan.TXT").write_bytes(FILES[media_type])
    for source in ("Scan.TXT", Path("Scan.TXT"), FILES[media_type]):
        file = attachment_of(source)
        assert (file.media_type, base64.b64decode(file.data)) == (media_type, FILES[media_type])


def test_each_refusal_names_its_cause():
    os.mkfifo("pipe")
    Path("huge.png").write_bytes(FILES["image/png"])
    os.truncate("huge.png", 100 * MAX_BYTES)
    causes = {
        "gone.png": "No such file",
        ".": "not a file",
        "pipe": "not a file",
        "huge.png": "20 MB",
        b"": "empty",
        b"words": "not a PNG",
        7: "a path or bytes",
    }
    for source, cause in causes.items():
        with pytest.raises(SetupError, match=cause):
            attachment_of(source)


def test_a_model_that_is_known_to_take_no_such_file_is_refused():
    pdf = [attachment_of(FILES["application/pdf"])]
    check_attachments(pdf, "openai-chat:unknown", load_settings())
    with pytest.raises(SetupError, match="ollama:x takes no PDFs"):
        check_attachments(pdf, "ollama:x", load_settings())

"""Wire formats: request bodies out, whole and streamed replies in. They import no SDK."""

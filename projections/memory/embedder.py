"""A local sentence-embedding model. Needs the `embeddings` extra."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from steadrun.errors import SetupError, explain

try:
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer
except ImportError:
    raise SetupError(
        "STEADRUN_MEMORY_EMBEDDINGS needs the embeddings extra: pip install 'steadrun[embeddings]'"
    ) from None

FILES = ("tokenizer.json", "onnx/model.onnx")
MAX_TOKENS = 256

Vectors = np.typing.NDArray[np.float32]


class Embedder:
    def __init__(self, tokenizer: str, model: str) -> None:
        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.enable_padding()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Each actor has its own copy, and they share the cores.
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text: the mean over its tokens."""
        encoded = self._tokenizer.encode_batch(list(texts))
        inputs = {
            "input_ids": np.array([one.ids for one in encoded], np.int64),
            "attention_mask": np.array([one.attention_mask for one in encoded], np.int64),
            "token_type_ids": np.array([one.type_ids for one in encoded], np.int64),
        }
        wanted = {one.name: inputs[one.name] for one in self._session.get_inputs()}
        sums = (self._session.run(None, wanted)[0] * inputs["attention_mask"][..., None]).sum(1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


@cache
def load_embedder(model: str) -> Embedder:
    """`model` is a folder, or a repository on Hugging Face."""
    folder = Path(model).expanduser()
    try:
        paths = (folder / f if folder.is_dir() else hf_hub_download(model, f) for f in FILES)
        return Embedder(*map(str, paths))
    except Exception as error:  # The three libraries share no narrower base.
        raise SetupError(
            f"STEADRUN_MEMORY_EMBEDDING_MODEL is {model!r}, which cannot be loaded: "
            f"{explain(error)[:300]}"
        ) from None

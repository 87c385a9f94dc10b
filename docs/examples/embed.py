"""Ranks sentences by how near their meaning is to a query's, with MiniLM's embeddings.

pip install tokenizers huggingface_hub
python embed.py "How do I bake bread?" "Knead the dough and let it rise." "The train was late."
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import lyre

LONGEST = 256  # tokens; the rest of a text is cut off


def download() -> Path:
    from huggingface_hub import snapshot_download

    files = ["onnx/model.onnx", "tokenizer.json"]
    return Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files))


def embed(session: lyre.Session, tokenizer: Any, sentences: list[str]) -> NDArray[np.float32]:
    """A unit vector for each sentence: the mean of its tokens' vectors, without the padding."""
    encodings = tokenizer.encode_batch(sentences)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    inputs = {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }
    tokens = session.run(inputs)["last_hidden_state"]
    sums = tokens.sum(axis=1, where=mask[:, :, None] == 1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks sentences by their likeness to a query.")
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument(
        "--model", type=Path, help="a folder with onnx/model.onnx and tokenizer.json"
    )
    arguments = parser.parse_args()

    folder = arguments.model or download()
    session = lyre.Session(folder / "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(LONGEST)
    tokenizer.enable_padding(pad_to_multiple_of=8)  # fewer lengths, so fewer plans to compile

    vectors = embed(session, tokenizer, [arguments.query, *arguments.sentences])
    scores = vectors[1:] @ vectors[0]
    for index in np.argsort(-scores):
        print(f"{scores[index]:7.4f}  {arguments.sentences[index]}")


if __name__ == "__main__":
    main()

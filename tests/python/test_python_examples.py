"""The examples in docs/examples, on stand-in models and on the real ones."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from PIL import Image
from python_support import MODELS_PYTHON, TREE, import_package, needs_torch, run_python

from cli_support import ROOT, port, save_model

import_package()

EXAMPLES = ROOT / "docs/examples"
PUBLISHED = os.environ.get("LYRE_PUBLISHED_MODELS")
SENTENCES = [
    "how do i bake bread",
    "the train was late again this morning so i walked to the office",
    "knead the dough and let it rise",
    "bread",
]

# A word is a token, and tokenizer.json is the list of them.
TOKENIZERS = """
import json, types

class Tokenizer:
    @staticmethod
    def from_file(path):
        made = Tokenizer()
        made.words = json.load(open(path))
        return made

    def enable_truncation(self, length):
        pass

    def enable_padding(self, pad_to_multiple_of):
        self.multiple = pad_to_multiple_of

    def encode_batch(self, sentences):
        rows = [[self.words.index(word) for word in text.split()] for text in sentences]
        length = -(-max(map(len, rows)) // self.multiple) * self.multiple
        def pad(row):
            return row + [0] * (length - len(row))
        return [types.SimpleNamespace(ids=pad(r), attention_mask=pad([1] * len(r))) for r in rows]
"""

# The model's original weights in PyTorch, one sentence at a time, so with no padding.
TRANSFORMERS = """
import sys, torch
from transformers import AutoModel, AutoTokenizer

name = "sentence-transformers/all-MiniLM-L6-v2"
model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
query, *rest = (model(**tokenizer(s, return_tensors="pt"))[0].mean(1) for s in sys.argv[1:])
print([torch.cosine_similarity(query, vector).item() for vector in rest])
"""


def check_ranking(output, scores):
    expected = sorted(zip(scores, SENTENCES[1:], strict=True), reverse=True)
    found = [line.split(maxsplit=1) for line in output.splitlines()]
    assert [sentence for _, sentence in found] == [sentence for _, sentence in expected]
    assert [float(score) for score, _ in found] == pytest.approx([s for s, _ in expected], abs=1e-4)


def test_embeddings_of_a_table_of_words(tmp_path):
    words = ["[PAD]", *sorted(set(" ".join(SENTENCES).split()))]
    table = np.random.default_rng(0).standard_normal((len(words), 8), "float32")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    node = helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])
    inputs = [port(name, ["batch", "length"], "int64") for name in names]
    save_model(tmp_path / "onnx", [node], inputs, [port(node.output[0], None)], {"table": table})
    (tmp_path / "tokenizer.json").write_text(json.dumps(words))
    (tmp_path / "tokenizers.py").write_text(TOKENIZERS)

    path = f"{TREE}:{tmp_path}"
    output = run_python(EXAMPLES / "embed.py", *SENTENCES, "--model", tmp_path, PYTHONPATH=path)
    query, *rest = (table[[words.index(w) for w in text.split()]].mean(0) for text in SENTENCES)
    check_ranking(output, [query @ v / np.linalg.norm(query) / np.linalg.norm(v) for v in rest])


@pytest.mark.slow
@needs_torch
def test_embeddings_of_minilm_match_pytorch():
    output = run_python(EXAMPLES / "embed.py", *SENTENCES, python=MODELS_PYTHON)
    scores = run_python("-c", TRANSFORMERS, *SENTENCES, python=MODELS_PYTHON)
    check_ranking(output, json.loads(scores))


def keypoints_of(model, photo, drawing):
    lines = run_python(EXAMPLES / "pose.py", model, photo, drawing).splitlines()
    keypoints = {name: (float(x), float(y)) for name, x, y in map(str.split, lines)}
    with Image.open(drawing) as drawn:
        assert all(drawn.getpixel(point) == (255, 255, 0) for point in keypoints.values())
    return keypoints


def test_pose_of_three_coloured_spots(tmp_path):
    """The stand-in takes red for the nose, green for the left eye and blue for the right ankle. It
    says that each lies 2 pixels below its cell, and 5 to the left."""
    weights = np.zeros((17, 3, 1, 1), "float32")
    weights[[0, 1, 16], [0, 1, 2]] = 10
    constants = {
        "weights": weights,
        "bias": np.full(17, -5, "float32"),
        "zero": np.float32(0),
        "shift": np.repeat(np.float32([2, -5]), 17),
    }
    nodes = [
        helper.make_node("Transpose", ["input"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "weights", "bias"], ["logits"], strides=[16, 16]),
        helper.make_node("Transpose", ["logits"], ["heatmaps"], perm=[0, 2, 3, 1]),
        helper.make_node("Concat", ["heatmaps"] * 2, ["twice"], axis=3),
        helper.make_node("Mul", ["twice", "zero"], ["zeros"]),
        helper.make_node("Add", ["zeros", "shift"], ["short_offsets"]),
    ]
    outputs = [port("heatmaps", None), port("short_offsets", None)]
    model = save_model(tmp_path, nodes, [port("input", [1, "h", "w", 3])], outputs, constants)

    # Twice the size that the model is given, so a cell is 32 pixels.
    photo = Image.new("RGB", (1026, 770))
    for colour, x, y in [("red", 320, 96), ("lime", 640, 96), ("blue", 160, 672)]:
        photo.paste(colour, (x - 12, y - 12, x + 12, y + 12))
    photo.save(tmp_path / "photo.png")
    found = keypoints_of(model, tmp_path / "photo.png", tmp_path / "drawn.png")
    assert found == {"nose": (310, 100), "left_eye": (630, 100), "right_ankle": (150, 676)}
    with Image.open(tmp_path / "drawn.png") as drawn:
        assert drawn.getpixel((470, 100)) == (0, 255, 255)


@pytest.mark.skipif(not PUBLISHED, reason="LYRE_PUBLISHED_MODELS is not set")
def test_bodypix_finds_the_face_where_a_face_detector_does(tmp_path):
    models, photo = Path(PUBLISHED, "onnx"), Path(PUBLISHED, "images/astronaut.png")
    found = keypoints_of(models / "bodypix_mnv1_050_s16/model.onnx", photo, tmp_path / "drawn.png")

    with Image.open(photo) as image:
        size, pixels = image.size, np.float32(image.convert("RGB").resize((320, 240)))
    detector = onnxruntime.InferenceSession(models / "ultraface_rfb_320/model.onnx")
    scores, boxes = detector.run(None, {"input": (pixels.transpose(2, 0, 1)[None] - 127) / 128})
    left, top, right, bottom = boxes[0, scores[0, :, 1].argmax()] * np.tile(size, 2)
    nose, left_eye, right_eye = (found[name] for name in ("nose", "left_eye", "right_eye"))
    assert left < right_eye[0] < nose[0] < left_eye[0] < right
    assert top < max(left_eye[1], right_eye[1]) < nose[1] < bottom
    assert min(found["left_shoulder"][1], found["right_shoulder"][1]) > bottom

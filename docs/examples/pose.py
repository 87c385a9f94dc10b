"""Finds one person's keypoints in a photo, and draws them on it.

pip install pillow
python pose.py bodypix.onnx photo.jpg drawn.png

The model is Google's BodyPix in its MobileNet form at an output stride of 16, as ONNX. The
repository keijiro/BodyPixSentis has such a conversion.
"""

import argparse
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import lyre

STRIDE = 16  # pixels of the input for each cell of the outputs
LONGEST_SIDE = 512
LEAST_SCORE = 0.5
JOINTS = ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
NAMES = ["nose", *(f"{side}_{joint}" for joint in JOINTS for side in ("left", "right"))]
LIMBS = [
    ("left_wrist", "left_elbow", "left_shoulder", "left_hip", "left_knee", "left_ankle"),
    ("right_wrist", "right_elbow", "right_shoulder", "right_hip", "right_knee", "right_ankle"),
    ("left_ear", "left_eye", "nose", "right_eye", "right_ear"),
    ("left_shoulder", "right_shoulder"),
    ("left_hip", "right_hip"),
]

Keypoints = dict[str, tuple[float, float]]


def find_keypoints(session: lyre.Session, photo: Image.Image) -> Keypoints:
    """Each keypoint that is in view, as x and y in the photo's pixels."""
    scale = LONGEST_SIDE / max(photo.size)
    width, height = (round(side * scale / STRIDE) * STRIDE + 1 for side in photo.size)
    pixels = np.asarray(photo.resize((width, height)), np.float32) / 127.5 - 1
    maps = session.run({"input": pixels[None]}, ["heatmaps", "short_offsets"])
    logits, offsets = maps["heatmaps"][0], maps["short_offsets"][0]

    keypoints = {}
    for index, name in enumerate(NAMES):
        row, column = np.unravel_index(logits[..., index].argmax(), logits.shape[:2])
        if 1 / (1 + np.exp(-logits[row, column, index])) >= LEAST_SCORE:
            down, right = offsets[row, column, index :: len(NAMES)]
            x, y = column * STRIDE + right, row * STRIDE + down
            keypoints[name] = (x * photo.width / width, y * photo.height / height)
    return keypoints


def draw(photo: Image.Image, keypoints: Keypoints) -> None:
    pen = ImageDraw.Draw(photo)
    radius = max(2, max(photo.size) // 128)
    for limb in LIMBS:
        for start, end in pairwise(limb):
            if start in keypoints and end in keypoints:
                pen.line([keypoints[start], keypoints[end]], "cyan", radius // 2)
    for x, y in keypoints.values():
        pen.ellipse([x - radius, y - radius, x + radius, y + radius], "yellow", "black")


def main() -> None:
    parser = argparse.ArgumentParser(description="Draws one person's keypoints on a photo.")
    for name in ("model", "photo", "drawing"):
        parser.add_argument(name)
    arguments = parser.parse_args()

    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    keypoints = find_keypoints(lyre.Session(arguments.model), photo)
    for name, (x, y) in keypoints.items():
        print(f"{name:15}{x:7.1f}{y:7.1f}")
    draw(photo, keypoints)
    photo.save(arguments.drawing)


if __name__ == "__main__":
    main()

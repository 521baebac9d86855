"""Embedding tables for the races of time to quality, computed on first use."""

import gzip
import json
from pathlib import Path

import numpy as np

from . import workloads

POSTS = Path(__file__).resolve().parents[2] / "shared" / "data" / "text" / "20newsgroups.jsonl.gz"
STATES_MODEL = "Xenova/all-MiniLM-L6-v2"
STATES_ROWS, STATES_TOKENS = 500_000, 48


def states() -> np.ndarray:
    """The last hidden states of a sentence encoder for the first tokens of 20 Newsgroups posts, of unit length."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    if not POSTS.exists():
        raise FileNotFoundError(f"The workload states needs {POSTS}. Choose other workloads with --only.")
    with gzip.open(POSTS, "rt", encoding="utf-8") as file:
        posts = [json.loads(line)["text"] for line in file]
    tokenizer = Tokenizer.from_file(hf_hub_download(STATES_MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(STATES_TOKENS)
    tokenizer.enable_padding(length=STATES_TOKENS)
    session, parts = InferenceSession(hf_hub_download(STATES_MODEL, "onnx/model.onnx")), []
    for first in range(0, len(posts), 32):
        batch = tokenizer.encode_batch(posts[first : first + 32])
        ids, mask = np.array([(post.ids, post.attention_mask) for post in batch]).swapaxes(0, 1)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        parts.append(session.run(None, inputs)[0][mask > 0])
        if sum(map(len, parts)) >= STATES_ROWS:
            break
    X = np.concatenate(parts)[:STATES_ROWS]
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def sift() -> np.ndarray:
    """SIFT descriptors on a grid over scikit-learn's two photographs, at four sizes and four flips."""
    import cv2
    from sklearn.datasets import load_sample_images

    parts = []
    for photograph in load_sample_images().images:
        grey = cv2.cvtColor(photograph, cv2.COLOR_RGB2GRAY)
        for image in map(np.ascontiguousarray, (grey, grey[::-1], grey[:, ::-1], grey[::-1, ::-1])):
            height, width = image.shape
            grid = [(x, y) for y in range(4, height - 4, 3) for x in range(4, width - 4, 3)]
            for size in 2, 3, 4, 6:
                parts.append(cv2.SIFT_create().compute(image, [cv2.KeyPoint(x, y, size) for x, y in grid])[1])
    return np.concatenate(parts)


def _tensor(repository: str, name: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(repository, "model.safetensors"), framework="numpy") as model:
        return model.get_tensor(name).astype(np.float32)


def gpt2() -> np.ndarray:
    """GPT-2's token embeddings."""
    return _tensor("openai-community/gpt2", "wte.weight")


def bert() -> np.ndarray:
    """Multilingual BERT's token embeddings. Nothing was tuned on them."""
    return _tensor("google-bert/bert-base-multilingual-cased", "bert.embeddings.word_embeddings.weight")


def words() -> np.ndarray:
    """The rows of the workload tokens on their 50 principal axes."""
    X = workloads.load("tokens")[0]
    X = X - X.mean(axis=0)
    return X @ np.linalg.eigh(X.T @ X)[1][:, -50:]

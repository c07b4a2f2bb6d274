"""Transcribe recordings with a Hugging Face speech model and the n-gram model of a store.

    python examples/transcribe.py lm.duckdb first.wav second.wav

It needs the extra `neural`. It leaves speech.npz and labels.json for `lmstore decode`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import AutoModelForCTC, AutoProcessor

import lmstore

RECOGNIZER = "facebook/wav2vec2-base-960h"

if len(sys.argv) < 3:
    sys.exit(__doc__)
processor = AutoProcessor.from_pretrained(RECOGNIZER)
recognizer = AutoModelForCTC.from_pretrained(RECOGNIZER)


def logits_of(recording: str) -> np.ndarray:
    rate, samples = wavfile.read(recording)
    mono, wanted = (
        samples.reshape(len(samples), -1).mean(axis=1),
        processor.feature_extractor.sampling_rate,
    )
    inputs = processor(resample_poly(mono, wanted, rate), sampling_rate=wanted, return_tensors="pt")
    with torch.inference_mode():
        return recognizer(**inputs).logits[0].numpy()


labels = processor.tokenizer.get_vocab()
speech = {recording: logits_of(recording) for recording in sys.argv[2:]}
with lmstore.open(sys.argv[1]) as store:
    decoder = store.model().decoder(labels)
    for recording, logits in speech.items():
        print(recording)
        print("  recognizer alone:", processor.decode(logits.argmax(axis=1)))
        print("  with the model:  ", decoder.decode(logits))

np.savez("speech.npz", **speech)
Path("labels.json").write_text(json.dumps(labels))

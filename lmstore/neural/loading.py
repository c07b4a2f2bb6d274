"""Find and load a neural model."""

import functools
import os
from pathlib import Path
from typing import Any

from lmstore.errors import ModelError, UsageError
from lmstore.extras import require
from lmstore.tasks.scorer import Scorer

PREFIX = "hf:"


def is_neural(name: object) -> bool:
    if isinstance(name, str) and name.startswith(PREFIX):
        return True
    return isinstance(name, str | os.PathLike) and (Path(name) / "config.json").is_file()


@functools.lru_cache(maxsize=2)
def load(name: str) -> Scorer:
    if not is_neural(name):
        raise UsageError(f"{name!r} is neither hf:NAME nor a folder with a config.json.")
    require("torch", "neural")
    transformers: Any = require("transformers", "neural")
    from lmstore.neural.models import CausalModel, MaskedModel

    source = name.removeprefix(PREFIX)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # A model's own code is never run.
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        is_masked = (
            tokenizer.mask_token is not None
            and type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        )
        loader = (
            transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM
        )
        network = loader.from_pretrained(source, trust_remote_code=False).eval()
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot load {name} as a causal or masked language model: {reason}"
        ) from None
    return (MaskedModel if is_masked else CausalModel)(name, tokenizer, network)

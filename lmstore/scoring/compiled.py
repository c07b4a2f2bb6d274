"""What a task's own kernel needs to score words: the model's arrays, and `advance`."""

import numpy as np

from lmstore.scoring.index.stepping import ModelArrays, advance
from lmstore.scoring.stored_model import StoredModel

__all__ = ["ModelArrays", "advance", "model_arrays"]


def model_arrays(model: StoredModel) -> ModelArrays:
    """The first call builds the model's index, if it has none."""
    cells, bases, unseen = model.lookup.index()._model  # noqa: SLF001
    return ModelArrays(cells, cells.view(np.float32), bases, unseen)

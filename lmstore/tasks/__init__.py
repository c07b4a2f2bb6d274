"""The jobs that a model exists for: prediction, spelling, rescoring and filtering."""

"""The exceptions that lmstore raises."""


class LmstoreError(Exception):
    """The base of every lmstore error."""


class UsageError(LmstoreError, ValueError):
    """An option, argument or query is not valid. The command line exits with 2."""


class InputError(LmstoreError):
    """A text, table or model file cannot be read."""


class StoreError(LmstoreError):
    """A store is missing, damaged, of the wrong kind, or cannot be written."""


class StoreBusyError(StoreError):
    """Another program is writing the store."""


class ModelError(LmstoreError):
    """The model does not exist, or cannot do what was asked."""


class QueryError(LmstoreError):
    """A caller's SQL failed or was refused."""

"""The stated limits. Input past one of them is refused."""

MAX_ORDER = 20
MAX_LINE_CHARACTERS = 2**28
MAX_TOKEN_BYTES = 2**20

# Counting packs a word id and a position in the corpus into 63 bits.
POSITION_BITS = 36
MAX_CORPUS_TOKENS = 2**POSITION_BITS
MAX_VOCABULARY = 2 ** (63 - POSITION_BITS)

"""The three special words. They hold the first ids of every vocabulary."""

UNK, BOS, EOS = "<unk>", "<s>", "</s>"
SPECIAL_WORDS = (UNK, BOS, EOS)
UNK_ID, BOS_ID, EOS_ID = 0, 1, 2

# In a stream of ids, this cuts the history without starting a sentence.
BOUNDARY_ID = -1


# What every tokenizer takes for white space. No token holds any of it.
ASCII_SPACE = "\x00\t\n\v\f\r "

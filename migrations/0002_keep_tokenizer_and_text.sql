-- One row in a store with a subword tokenizer: its SentencePiece model, or its tokenizer.json.
CREATE TABLE _lm_tokenizer (content BLOB NOT NULL);

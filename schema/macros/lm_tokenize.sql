CREATE MACRO lm_tokenize(text) AS flatten({{ p }}lines(text));

COMMENT ON MACRO lm_tokenize IS 'lm_tokenize(text): the list of tokens that the store''s tokenizer makes of the text.';

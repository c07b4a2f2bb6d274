-- In the order of the text. A line break ends a sentence, unless the passage `is_sentence`.
CREATE TABLE _lm_passages (
    doc_id BIGINT NOT NULL,
    line BIGINT NOT NULL,
    is_sentence BOOLEAN NOT NULL,
    text VARCHAR USING COMPRESSION zstd
);

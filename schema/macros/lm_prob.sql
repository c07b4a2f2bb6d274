CREATE MACRO lm_prob(word, history, model := NULL) AS (
    SELECT pow(10, sum(lm__factor))
    FROM {{ p }}factors({{ p }}split(word), {{ p }}split(history), model) AS lm__factors(lm__factor)
);

COMMENT ON MACRO lm_prob IS 'lm_prob(word, history, model := NULL): the probability of the word after the history. No sentence markers are added.';

CREATE MACRO lm_next(history, k, model := NULL) AS TABLE
WITH lm__distribution AS (
    SELECT word_id, log10_prob FROM {{ p }}best_words(k, {{ p }}split(history), model)
    WHERE word_id NOT IN ({{ UNK_ID }}, {{ BOS_ID }})
),
lm__best AS (
    SELECT * FROM lm__distribution AS lm__d(lm__id, lm__log10)
    ORDER BY lm__log10 DESC, lm__id LIMIT k
)
SELECT word, pow(10, lm__log10) AS prob
FROM lm__best JOIN {{ p }}vocabulary ON word_id = lm__id
ORDER BY lm__log10 DESC, lm__id;

COMMENT ON MACRO TABLE lm_next IS 'lm_next(history, k, model := NULL): the k likeliest next words, as word and prob, best first.';

CREATE MACRO lm_next(history, k, model := NULL) AS TABLE
WITH lm__asked AS (SELECT k AS lm__rows),
lm__distribution AS (
    SELECT word_id, log10_prob FROM {{ p }}best_words(k, {{ p }}split(history), model)
    WHERE word_id NOT IN ({{ UNK_ID }}, {{ BOS_ID }})
),
-- DuckDB 1.x cannot apply a LIMIT for each row of a caller's table.
lm__best AS (
    SELECT *, row_number() OVER (ORDER BY log10_prob DESC, word_id) AS lm__rank FROM lm__distribution
)
SELECT word, pow(10, log10_prob) AS prob
FROM lm__best JOIN {{ p }}vocabulary USING (word_id) JOIN lm__asked ON lm__rank <= lm__rows
ORDER BY lm__rank;

COMMENT ON MACRO TABLE lm_next IS 'lm_next(history, k, model := NULL): the k likeliest next words, as word and prob, best first.';

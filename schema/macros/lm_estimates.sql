{% import "parts/walk.sql" as w with context %}
{% from "parts/estimates.sql" import estimates with context %}
{% set chosen = "method IN (%s) AND model_id = (SELECT lm__model FROM lm__input)"
    % (methods | map(attribute="name") | map("text") | join(", ") or "NULL") %}
CREATE MACRO lm_estimates(history, model := NULL) AS TABLE
WITH lm__input AS MATERIALIZED (
    SELECT {{ p }}split(history) AS lm__h, {{ p }}model_id(model) AS lm__model
    {{ w.refuse_windows("history", "model") }}
),
lm__history AS MATERIALIZED (
    SELECT 0 AS x0
{% for i in range(1, order) %}
        , coalesce((SELECT word_id FROM {{ p }}vocabulary WHERE word = (SELECT lm__h[-{{ i }}] FROM lm__input)), -1) AS x{{ i }}
{% endfor %}
),
{% for n in range(1, order + 1) %}
lm__order_{{ n }} AS MATERIALIZED (
{{ estimates(n, "lm__order_%d" % (n - 1), chosen, "lm__history") }}
),
{% endfor %}
lm__rows AS (
{% for n in range(1, order + 1) %}
    {{ "UNION ALL" if n > 1 }} SELECT {{ n }} AS n, w{{ n }} AS word_id, prob, weight FROM lm__order_{{ n }}
{% endfor %}
)
SELECT word, prob, {{ p }}log10(prob) AS log10_prob, weight AS backoff_weight
FROM lm__rows JOIN lm__input ON n = len(lm__h) + 1 JOIN {{ p }}vocabulary USING (word_id);

COMMENT ON MACRO TABLE lm_estimates IS 'lm_estimates(history, model := NULL): the rows of estimates_N that start with the history, as word, prob, log10_prob and the history''s backoff_weight. It computes only those.';

{% from "parts/comments.sql" import describe_values %}
{% import "parts/spelled.sql" as spelled %}
{% for n in range(1, order + 1) %}
CREATE VIEW probabilities_{{ n }} AS
SELECT m.model, {{ spelled.words(n) }}, pow(10, stored.log10_prob::DOUBLE) AS prob,
    stored.log10_prob::DOUBLE AS log10_prob, stored.log10_backoff::DOUBLE AS log10_backoff
FROM {{ p }}grams_{{ n }} AS g
{{ spelled.joins("g", n) }}
JOIN {{ p }}values_{{ n }} AS stored USING (ngram_id)
JOIN _lm_models AS m USING (model_id)
WHERE stored.log10_prob IS NOT NULL;

{{ describe_values("probabilities_%d" % n,
    "A row per model and %d-gram, as stored. Below the top order these are the backoff distributions." % n, n) }}
{% endfor %}

{% from "parts/estimates.sql" import estimates with context %}
{% set size = catalog.ngrams[n - 1] %}
{% macro stored(k) %}
(SELECT * FROM {{ p }}grams_{{ k }} JOIN {{ p }}values_{{ k }} USING (ngram_id)
    WHERE model_id = {{ entry.model_id }})
{% endmacro %}
{% macro ids(alias, k) %}[{{ each(alias ~ ".w{i}", k) }}]::VARCHAR{% endmacro %}
{% macro differ(a, b) %}NOT coalesce({{ a }} = {{ b }} OR abs({{ a }} - {{ b }}) <= 1e-6 * greatest(1, abs({{ a }})), false){% endmacro %}
WITH rows AS MATERIALIZED (
    SELECT g.*
{% if n > 1 and entry.method != "arpa" %}
        , suffix.log10_prob AS log10_lower
    FROM {{ stored(n) }} AS g
    LEFT JOIN {{ stored(n - 1) }} AS suffix ON {{ each("suffix.w{i} = g.w{next}", n - 1, " AND ") }}
{% else %}
        , -log10({{ catalog.vocabulary_size - 1 }}) AS log10_lower
    FROM {{ stored(n) }} AS g
{% endif %}
    WHERE g.log10_prob IS NOT NULL
)
SELECT 'There are ' || count(*) || ' rows of values for {{ size }} n-grams.' AS problem
FROM {{ entry.values_table(n) }} HAVING count(*) <> {{ size }}
UNION ALL
SELECT 'The n-gram with the ids ' || {{ ids("rows", n) }} || ' has a log10 probability of ' || log10_prob || '.'
FROM rows WHERE log10_prob > 1e-4 OR isnan(log10_backoff)
{# Other tools round their files, and some do not normalize them. #}
{% if entry.method != "arpa" and not entry.is_score %}
UNION ALL
SELECT 'The probabilities after the ids ' || {{ ids("sums", n - 1) }} || ' sum to ' || total || '.'
FROM (
    SELECT after.*, listed{{ " + pow(10, context.log10_backoff) * (1 - covered)" if n > 1 }} AS total,
        {{ "greatest(1, pow(10, context.log10_backoff))" if n > 1 else 1 }} AS scale
    FROM (
        SELECT {{ each("w{i}, ", n - 1, "") }}sum(pow(10, log10_prob)) AS listed,
            sum(pow(10, log10_lower)) AS covered
        FROM rows GROUP BY ALL HAVING count(log10_lower) = count(*)
    ) AS after
{% if n > 1 %}
    JOIN {{ stored(n - 1) }} AS context USING ({{ each("w{i}", n - 1) }})
{% endif %}
) AS sums
WHERE abs(total - 1) > 1e-5 * scale
{% endif %}
{% if entry.smoothing %}
UNION ALL
SELECT 'The n-gram with the ids ' || {{ ids("rows", n) }} || ' has the stored probability '
    || pow(10, log10_prob) || ', but its formula gives ' || prob || '.'
{# The order below has its own check, so it need not be computed again. #}
{% set below %}(SELECT *, pow(10, log10_prob::DOUBLE) AS prob FROM {{ stored(n - 1) }}){% endset %}
FROM rows JOIN ({{ estimates(n, below, "model_id = %d" % entry.model_id) }})
    USING ({{ each("w{i}", n) }})
WHERE {{ differ("log10_prob", p ~ "log10(prob)") }}
{% endif %}

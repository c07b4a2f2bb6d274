{# What each row shows alone. lmstore/analysis/ checks the sums and the formulas on arrays. #}
{% set size = catalog.ngrams[n - 1] %}
SELECT 'There are ' || count(*) || ' rows of values for {{ size }} n-grams.' AS problem
FROM {{ entry.values_table(n) }} HAVING count(*) <> {{ size }}
UNION ALL
SELECT 'Row ' || rowid || ' has a log10 probability of ' || log10_prob || '.'
FROM {{ entry.values_table(n) }} WHERE log10_prob > 1e-4
{% if n < entry.max_order %}
UNION ALL
SELECT 'Row ' || rowid || ' has a log10 backoff that is not a number.'
FROM {{ entry.values_table(n) }} WHERE isnan(log10_backoff) AND log10_prob IS NOT NULL
{% endif %}

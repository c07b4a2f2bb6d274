{# What must hold for the table to be read into arrays. lmstore/analysis/ checks the rest on those. #}
{% set size = catalog.ngrams[n - 1] %}
{% set ids = "[" ~ each("w{i}", n) ~ "]::VARCHAR" %}
SELECT 'There are ' || count(*) || ' {{ n }}-grams, not {{ size }}.' AS problem
FROM _lm_grams_{{ n }} HAVING count(*) <> {{ size }}
UNION ALL
SELECT 'The {{ n }}-gram with the ids ' || {{ ids }} || ' is out of range.'
FROM _lm_grams_{{ n }} WHERE w{{ n }} < 0 OR w{{ n }} >= {{ catalog.vocabulary_size }}
{% if catalog.has_counts %}
UNION ALL
SELECT 'The {{ n }}-gram with the ids ' || {{ ids }} || ' has the count ' || coalesce(count::VARCHAR, 'NULL') || '.'
FROM _lm_grams_{{ n }} WHERE count IS NULL OR count < {{ 1 if n > 1 else 0 }} OR count > {{ largest_count }}
{% endif %}
{% if n > 1 %}
UNION ALL
SELECT 'The contexts miscount the {{ n }}-grams that extend them.'
FROM _lm_grams_{{ n - 1 }} HAVING coalesce(sum(children), 0) <> {{ size }} OR min(children) < 0
{% endif %}

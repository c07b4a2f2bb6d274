{% set size = catalog.ngrams[n - 1] %}
{% set ids = "[" ~ each("g.w{i}", n) ~ "]::VARCHAR" %}
SELECT 'There are ' || count(*) || ' {{ n }}-grams, not {{ size }}.' AS problem
FROM _lm_grams_{{ n }} HAVING count(*) <> {{ size }}
UNION ALL
SELECT 'The {{ n }}-gram with the ids ' || {{ ids }} || ' is repeated, out of order or out of range.'
FROM (SELECT *, {{ each("lag(w{i}) OVER () AS b{i}", n) }} FROM _lm_grams_{{ n }}) AS g
WHERE (b1 IS NOT NULL AND row({{ each("w{i}", n) }}) <= row({{ each("b{i}", n) }}))
    OR w{{ n }} NOT BETWEEN 0 AND {{ catalog.vocabulary_size - 1 }}
{% if catalog.has_counts %}
UNION ALL
SELECT 'The {{ n }}-gram with the ids ' || {{ ids }} || ' has the count ' || coalesce(count::VARCHAR, 'NULL') || '.'
FROM _lm_grams_{{ n }} AS g WHERE count IS NULL OR count < {{ 1 if n > 1 else 0 }}
{% endif %}
{% if n > 1 %}
UNION ALL
SELECT 'The context with the ids ' || [{{ each("w{i}", n - 1) }}]::VARCHAR
    || ' is missing, or rarer than the {{ n }}-grams that extend it, or miscounts them.'
FROM (SELECT {{ each("w{i}", n - 1) }}, sum(count) AS total, count(*) AS found FROM _lm_grams_{{ n }} GROUP BY ALL)
LEFT JOIN _lm_grams_{{ n - 1 }} USING ({{ each("w{i}", n - 1) }})
WHERE children IS DISTINCT FROM found OR total > count
{% endif %}

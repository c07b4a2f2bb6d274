{% from "parts/comments.sql" import describe %}
CREATE VIEW count_of_counts AS
{% for n in range(1, order + 1) %}
{{ "UNION ALL" if n > 1 }}
SELECT {{ n }} AS n, count, count(*) AS ngrams
FROM _lm_grams_{{ n }} WHERE count > 0{{ " AND w1 <> %d" % BOS_ID if n == 1 }} GROUP BY count
{% endfor %};

{{ describe("count_of_counts", "A row per order and count. The unigram <s> is left out.",
    n="The order.",
    count="A number of occurrences.",
    ngrams="How many n-grams occur exactly that often.") }}

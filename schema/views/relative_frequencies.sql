{% from "parts/comments.sql" import describe %}
{% import "parts/spelled.sql" as spelled %}
{% for n in range(1, order + 1) %}
CREATE VIEW relative_frequencies_{{ n }} AS
SELECT {{ spelled.words(n) }}, g.count, context.count AS context_count,
    g.count / context.count AS prob
FROM _lm_grams_{{ n }} AS g
{{ spelled.joins("g", n) }}
{% if n == 1 %}
JOIN {{ p }}tokens AS context ON g.w1 <> {{ BOS_ID }}
{% else %}
JOIN _lm_grams_{{ n - 1 }} AS context ON {{ each("context.w{i} = g.w{i}", n - 1, " AND ") }}
{% endif %}
WHERE {{ catalog.has_counts | lower }};

{{ describe("relative_frequencies_%d" % n, "A row per %d-gram, computed from the counts." % n, n,
    count="How often the n-gram occurs.",
    context_count="How often all but its last word occur. For unigrams, the number of tokens.",
    prob="count / context_count.") }}
{% endfor %}

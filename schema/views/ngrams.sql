{% from "parts/comments.sql" import describe %}
{% import "parts/spelled.sql" as spelled %}
{% for n in range(1, order + 1) %}
CREATE VIEW ngrams_{{ n }} AS
SELECT {{ spelled.words(n) }}, g.count
FROM _lm_grams_{{ n }} AS g
{{ spelled.joins("g", n) }};

{{ describe("ngrams_%d" % n, "A row per %d-gram." % n, n,
    count="How often it occurs in the corpus. NULL in a store without counts.") }}
{% endfor %}

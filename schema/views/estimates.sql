{% from "parts/comments.sql" import describe_values %}
{% import "parts/spelled.sql" as spelled %}
{% for n in range(1, order + 1) %}
CREATE VIEW estimates_{{ n }} AS
SELECT m.model_name AS model, {{ spelled.words(n) }}, e.prob, {{ p }}log10(e.prob) AS log10_prob,
{% if n < order %}
    coalesce({{ p }}log10(context.weight), m.unseen_log10_backoffs[{{ n + 1 }}]) AS log10_backoff
{% else %}
    NULL::DOUBLE AS log10_backoff
{% endif %}
FROM {{ p }}estimates_{{ n }} AS e
JOIN {{ p }}models AS m ON m.model_id = e.model_id
{{ spelled.joins("e", n) }}
{% if n < order %}
LEFT JOIN (
    SELECT model_id, {{ each("w{i}", n) }}, any_value(weight) AS weight
    FROM {{ p }}estimates_{{ n + 1 }} GROUP BY ALL
) AS context ON context.model_id = e.model_id AND {{ each("context.w{i} = e.w{i}", n, " AND ") }}
{% endif %};

{{ describe_values("estimates_%d" % n,
    "A row per model and %d-gram, computed on each query from the counts and smoothing_parameters." % n, n) }}
{% endfor %}

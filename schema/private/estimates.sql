{% from "parts/estimates.sql" import estimates with context %}
{% set smoothed = "method IN (%s)" % (methods | map(attribute="name") | map("text") | join(", ") or "NULL") %}
{% for n in range(1, order + 1) %}
-- A row per model and {{ n }}-gram: its probability, and the backoff weight of its context.
CREATE VIEW {{ p }}estimates_{{ n }} AS
{{ estimates(n, "%sestimates_%d" % (p, n - 1), smoothed) }};
{% endfor %}

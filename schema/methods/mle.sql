-- Maximum likelihood: the relative frequency.
-- A context that was seen keeps nothing for other words, but for what a cut-off dropped.
{% macro form(dropped) %}
p(w | h) = c(h w) / c(h){{ " + dropped(h) / c(h) * p(w | h')" if dropped }}
{% endmacro %}

CREATE MACRO {{ m }}weight(total, dropped) AS dropped / total;

CREATE MACRO {{ m }}prob(c, total, weight, lower) AS c / total + weight * lower;

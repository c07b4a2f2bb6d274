-- Laplace's rule of succession, which is add-k with k = 1.
{% import "methods/add-k.sql" as add_k with context %}
{% macro form(dropped, full_history) %}
{{ add_k.form(dropped, full_history) | replace("k * V", "V") | replace("+ k", "+ 1") }}
{% endmacro %}

CREATE MACRO {{ m }}weight(total, dropped, full_history, v) AS
    {{ p }}add_k_weight(total, dropped, full_history, v, 1::DOUBLE);

CREATE MACRO {{ m }}prob(c, total, dropped, full_history, v) AS
    {{ p }}add_k_prob(c, total, dropped, full_history, v, 1::DOUBLE);

{% from "parts/comments.sql" import describe %}
{% macro joined(n) %}{{ each("w{i}", n, " || ' ' || ") or "''" }}{% endmacro %}
CREATE VIEW probabilities AS
{% for n in range(1, order + 1) %}
{{ "UNION ALL" if n > 1 }}
SELECT model, {{ n }} AS n, {{ joined(n - 1) }} AS context, w{{ n }} AS word, prob
FROM probabilities_{{ n }}
{% endfor %};

{{ describe("probabilities", "The stored probabilities of all orders.",
    model="The model's name.",
    n="The length of the n-gram.",
    context="All but its last word, joined by spaces.",
    word="Its last word.",
    prob="The probability of the word after the context.") }}

CREATE VIEW backoffs AS
{% for n in range(1, order + 1) %}
{{ "UNION ALL" if n > 1 }}
SELECT model, {{ n }} AS n, {{ joined(n) }} AS context, pow(10, log10_backoff) AS weight
FROM probabilities_{{ n }} WHERE log10_backoff IS NOT NULL
{% endfor %};

{{ describe("backoffs", "The stored backoff weights of all orders.",
    model="The model's name.",
    n="The number of words in the context.",
    context="Its words, joined by spaces.",
    weight="The factor on the lower order's probability, for a word not listed after the context.") }}

{# The columns and joins that turn the word ids w1 ... wn of `source` into text. #}
{% macro words(n) %}{{ each("v{i}.word AS w{i}", n) }}{% endmacro %}

{% macro joins(source, n) %}
{% for i in range(1, n + 1) %}
JOIN vocabulary AS v{{ i }} ON v{{ i }}.word_id = {{ source }}.w{{ i }}
{% endfor %}
{% endmacro %}

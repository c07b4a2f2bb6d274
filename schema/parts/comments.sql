{# Comments on a view and its columns. `words` is how many columns w1 ... wn it has. #}
{% macro describe(view, summary, words=0) %}
COMMENT ON VIEW {{ view }} IS {{ summary | text }};
{% for i in range(1, words + 1) %}
COMMENT ON COLUMN {{ view }}.w{{ i }} IS 'Word {{ i }} of the n-gram.';
{% endfor %}
{% for column, comment in kwargs.items() %}
COMMENT ON COLUMN {{ view }}.{{ column }} IS {{ comment | text }};
{% endfor %}
{% endmacro %}

{% macro describe_values(view, summary, words) %}
{{ describe(view, summary, words,
    model="The model's name.",
    prob="The probability of the last word after the others.",
    log10_prob="Its base-10 logarithm.",
    log10_backoff="The log10 backoff weight of the n-gram as a context. NULL at the model's top order.") }}
{% endmacro %}

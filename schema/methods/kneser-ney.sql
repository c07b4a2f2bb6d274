-- Kneser and Ney (1995), interpolated. The equation is that of absolute discounting, but below
-- the top order c(h w) is the number of distinct words seen before h w.
{% import "methods/absolute.sql" as absolute with context %}
{% set legend, form = absolute.legend, absolute.form %}

CREATE MACRO {{ m }}weight(total, dropped, types, discount) AS
    {{ p }}absolute_weight(total, dropped, types, discount);

CREATE MACRO {{ m }}prob(c, total, weight, lower, discount) AS
    {{ p }}absolute_prob(c, total, weight, lower, discount);

CREATE MACRO {{ m }}defaults(t1, t2) AS {{ p }}absolute_defaults(t1, t2);

{% import "parts/walk.sql" as w with context %}
CREATE MACRO lm_score(text, model := NULL) AS (
    WITH lm__input AS (
        SELECT {{ p }}sentences(text) AS lm__all, {{ p }}model_id(model) AS model_id
        {{ w.refuse_windows("text", "model") }}
    ),
    lm__model AS (SELECT m.* FROM lm__input JOIN {{ p }}models AS m USING (model_id)),
    lm__tokens AS (
        SELECT unnest(lm__all) AS token, unnest(range(len(lm__all))) AS pos FROM lm__input
    ),
    {{ w.windows() }},
    {{ w.walk() }}
    SELECT sum({{ w.log10_prob(order) }}) FROM lm__walked WHERE x0 <> {{ BOS_ID }}
);

COMMENT ON MACRO lm_score IS 'lm_score(text, model := NULL): the log10 probability of the text as a sentence, or NULL if it is blank.';

{% from "parts/comments.sql" import describe %}
CREATE VIEW models AS SELECT model, method, max_order, is_default FROM _lm_models ORDER BY model_id;

{{ describe("models", "A row per model.",
    model="The model's name.",
    method="The smoothing method, or arpa, exported, mixed or pruned.",
    max_order="The length of its longest n-grams.",
    is_default="Whether it answers when no model is named.") }}

-- Laplace's rule of succession: p(w | h) = (c(h w) + 1) / (c(h) + V), which is add-k with k = 1.
CREATE MACRO {{ m }}weight(total, dropped, full_history, v) AS
    {{ p }}add_k_weight(total, dropped, full_history, v, 1::DOUBLE);

CREATE MACRO {{ m }}prob(c, total, dropped, full_history, v) AS
    {{ p }}add_k_prob(c, total, dropped, full_history, v, 1::DOUBLE);

-- Stupid backoff (Brants et al. 2007). A score, not a probability: it does not sum to 1.
--     S(w | h) = c(h w) / c(h) if c(h w) > 0, otherwise alpha S(w | h')
-- Alpha applies after unseen contexts too. An unseen word scores alpha times a word seen once.
CREATE MACRO {{ m }}weight(alpha) AS alpha;

CREATE MACRO {{ m }}prob(c, total, weight, lower, n) AS
    CASE WHEN c > 0 THEN c / total WHEN n = 1 THEN weight / total ELSE weight * lower END;

CREATE MACRO {{ m }}defaults() AS {alpha: 0.4};

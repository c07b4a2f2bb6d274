-- Maximum likelihood: the relative frequency, p(w | h) = c(h w) / c(h).
-- A context that was seen keeps nothing for other words.
CREATE MACRO {{ m }}weight() AS 0::DOUBLE;

CREATE MACRO {{ m }}prob(c, total) AS c / total;

-- Maximum likelihood: the relative frequency, p(w | h) = c(h w) / c(h).
-- A context that was seen keeps nothing for other words, but for what a cut-off dropped.
CREATE MACRO {{ m }}weight(total, dropped) AS dropped / total;

CREATE MACRO {{ m }}prob(c, total, weight, lower) AS c / total + weight * lower;

-- Witten and Bell (1991), method C, interpolated. With T the number of distinct words after h:
--     p(w | h) = (c(h w) + T p(w | h')) / (c(h) + T)
-- Each dropped occurrence counts towards T, as a word seen once.
CREATE MACRO {{ m }}weight(total, dropped, types) AS
    (types + 2 * dropped) / (total + types + dropped);

CREATE MACRO {{ m }}prob(c, total, dropped, types, weight, lower) AS
    c / (total + types + dropped) + weight * lower;

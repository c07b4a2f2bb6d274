-- Witten and Bell (1991), method C, interpolated. With T the number of distinct words after h:
--     p(w | h) = (c(h w) + T p(w | h')) / (c(h) + T)
CREATE MACRO {{ m }}weight(total, types) AS types / (total + types);

CREATE MACRO {{ m }}prob(c, total, types, weight, lower) AS c / (total + types) + weight * lower;

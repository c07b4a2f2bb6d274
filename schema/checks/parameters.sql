WITH fitted AS (
    SELECT row[1]::INTEGER AS n, row[2] AS name, row[3]::DOUBLE AS value
    FROM (
        SELECT unnest((recipe::JSON -> 'fitted')::VARCHAR[][]) AS row
        FROM _lm_models WHERE model_id = {{ entry.model_id }}
    )
)
SELECT format(
    '{} at order {} is {} in smoothing_parameters, but the stored estimates used {}. '
        || 'Run `lmstore fit {}` to store new ones.',
    name, n, coalesce(edited.value::VARCHAR, 'missing'), coalesce(fitted.value::VARCHAR, 'none'),
    {{ entry.model | text }}
) AS problem
FROM fitted
FULL JOIN (SELECT * FROM smoothing_parameters WHERE model = {{ entry.model | text }}) AS edited
    USING (n, name)
WHERE edited.value IS DISTINCT FROM fitted.value

{# Shows that came as one row per document (item_rows) become one row per delivery. #}

-- step origins keep
-- Positions count from 0 where that is about as common as 1, so a stray 0 shifts nothing.
SELECT
    origin,
{% if first_position is none %}
    CASE WHEN count_if(position = 0) >= greatest(1, count_if(position = 1) / 2e0) THEN 1 ELSE 0 END
        AS shift
{% else %}
    {{ 1 - first_position }} AS shift
{% endif %}
FROM item_rows
GROUP BY origin

-- step placed_rows
-- The row of a search without results takes position 0.
SELECT
    request_id, ts, counted_at, doc_id, {{ carried }},
    coalesce(position + shift, 0) AS position,
    CASE WHEN position + shift < 1 THEN 'position is 0, where others count from 1' ELSE problem END
        AS problem
FROM item_rows
JOIN origins ON item_rows.origin = origins.origin

-- step batches
-- The rows of one request at one time.
SELECT
    request_id, ts, top,
    ts - lag(ts) OVER (PARTITION BY request_id ORDER BY ts) AS since_last,
    ts - lag(ts) OVER (PARTITION BY request_id, top ORDER BY ts) AS since_same_top
FROM (
    SELECT request_id, ts, greatest(min(position), 1) AS top
    FROM placed_rows
    WHERE problem IS NULL
    GROUP BY request_id, ts
) AS grouped

-- step batch_roles keep
-- A batch that starts where an earlier one did is a redelivery. Any other continues the list.
SELECT
    request_id, ts,
    coalesce(since_same_top <= {{ horizon }}, false) AS is_repeat,
    max(CASE WHEN since_last IS NULL OR since_last > {{ horizon }} THEN ts END)
        OVER (PARTITION BY request_id ORDER BY ts) AS started
FROM batches

-- step collected
SELECT
    r.request_id,
    min(r.ts) AS ts,
    b.is_repeat,
{% for column in carried_columns %}
    min(r.{{ column }}) AS {{ column }},
{% endfor %}
    {{ collect("r.doc_id", "r.position") }} AS items,
    {{ collect("r.position", "r.position") }} AS positions
FROM placed_rows AS r
JOIN batch_roles AS b ON r.request_id = b.request_id AND r.ts = b.ts
WHERE r.problem IS NULL
GROUP BY r.request_id, b.is_repeat, CASE WHEN b.is_repeat THEN b.ts ELSE b.started END

-- step lists keep
-- Rows that repeat a position are further copies of the delivery: the first stays.
SELECT
    request_id, ts, is_repeat, {{ carried }}, positions,
    CAST(ceil({{ size("positions") }} * 1e0 / n_positions) AS BIGINT) AS copies,
    CASE WHEN n_positions = {{ size("positions") }} THEN items ELSE {{ transform(
        indices("items"),
        "CASE WHEN item = 1 OR %s > %s THEN %s END" % (
            element("positions", "item"),
            element("positions", "greatest(item - 1, 1)"),
            element("items", "item"),
        ),
    ) }} END AS items
FROM (SELECT *, {{ n_distinct("positions") }} AS n_positions FROM collected) AS counted

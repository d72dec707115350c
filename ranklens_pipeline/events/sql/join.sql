{# show_rows or lists, and feedback_rows, become the impression log and an account of every row.
   Arrays stay whole until the last step: everything before it is as small as the events are. #}
{% set whole_list = "items, positions" if has_rows else "items" %}

-- step deliveries {{ "keep" if has_arrays and has_rows }}
-- One row each time a list was served.
{% if has_arrays and has_rows %}
-- A query that names no results takes the list that its impression events make up.
SELECT
    s.request_id, s.ts, 1 AS copies, {% for column in carried_columns %}s.{{ column }}, {% endfor %}

    CASE WHEN {{ size("s.items") }} > 0 THEN s.items ELSE l.items END AS items,
    CASE WHEN {{ size("s.items") }} > 0 THEN NULL ELSE l.positions END AS positions
FROM show_rows AS s
LEFT JOIN lists AS l
    ON s.request_id = l.request_id AND NOT l.is_repeat AND 2 * abs(l.ts - s.ts) <= {{ horizon }}
WHERE s.problem IS NULL
{% elif has_rows %}
SELECT request_id, ts, copies, {{ carried }}, items, positions FROM lists
{% else %}
SELECT request_id, ts, 1 AS copies, {{ carried }}, items FROM show_rows WHERE problem IS NULL
{% endif %}

-- step repeated_requests keep
-- Only these few need sorting.
SELECT request_id FROM deliveries GROUP BY request_id HAVING count(*) > 1

-- step first_deliveries keep
-- Of two shows of one request, more than a horizon apart, the earlier has first claim on feedback.
SELECT
    request_id, ts, {{ carried }}, {{ whole_list }},
    coalesce(
        greatest(ts - {{ horizon }}, lag(ts) OVER (PARTITION BY request_id ORDER BY ts) + {{ horizon + 1 }}),
        ts - {{ horizon }}
    ) AS claims_from
FROM (
    SELECT *, ts - lag(ts) OVER (
        PARTITION BY request_id
        ORDER BY ts, coalesce({{ size("items") }}, 0) DESC,
            {{ join(transform("items", "coalesce(item, '')"), "' '") }} NULLS LAST,
            {{ carried_columns | join(" NULLS LAST, ") }} NULLS LAST
    ) AS since_last
    FROM deliveries
    WHERE request_id IN (SELECT request_id FROM repeated_requests)
) AS ordered
WHERE since_last IS NULL OR since_last > {{ horizon }}

-- step kept_shows
-- One row per impression.
SELECT request_id, ts, {{ carried }}, {{ whole_list }}, ts - {{ horizon }} AS claims_from
FROM deliveries AS d
WHERE NOT EXISTS (SELECT 1 FROM repeated_requests AS r WHERE r.request_id = d.request_id)
UNION ALL
SELECT * FROM first_deliveries

-- step classified keep
-- One row per feedback event, in exactly one class.
SELECT
    *,
    CASE
        WHEN problem IS NOT NULL THEN 'malformed'
        WHEN reward IS NULL THEN 'ignored'
        WHEN shown_ts IS NULL THEN 'no_show'
        WHEN slot = 0 THEN 'not_shown'
{% if window is not none %}
        WHEN ts - shown_ts NOT BETWEEN 0 AND {{ window }} THEN 'outside_window'
{% endif %}
        ELSE 'matched'
    END AS reason
FROM (
    SELECT f.*, s.ts AS shown_ts, coalesce({{ index_of("s.items", "f.doc_id") }}, 0) AS slot
    FROM kept_shows AS s
    RIGHT JOIN feedback_rows AS f
        ON s.request_id = f.request_id AND f.ts BETWEEN s.claims_from AND s.ts + {{ horizon }}
) AS paired

-- step strongest_rewards
-- One row per rewarded document.
SELECT request_id, shown_ts, slot, max(reward) AS reward
FROM classified
WHERE reason = 'matched' AND {{ in_day("shown_ts") }}
GROUP BY request_id, shown_ts, slot

-- step listed
SELECT
    request_id, ts, {{ carried }}, {{ "positions, " if has_rows }}n_docs,
    CASE WHEN n_docs > 0 THEN items ELSE {{ array("CAST(NULL AS %s)" % text_type) }} END AS items,
    CASE
        WHEN {{ size("items") }} > {{ longest_list }}
        THEN {{ fail("concat('Request ', request_id, ' shows more than the limit of %d documents.')" % longest_list) }}
        ELSE n_docs = {{ size("items") }}
    END AS is_distinct
FROM (SELECT *, coalesce({{ n_distinct("items") }}, 0) AS n_docs FROM kept_shows) AS counted
WHERE {{ in_day("ts") }}

-- step impression_log
-- One row per shown document, at its first position. A search without results has one row, with
-- neither a document nor a position.
SELECT
    s.request_id AS impression_id,
    s.query_id,
    s.doc_id,
    CAST(CASE WHEN s.n_docs > 0 THEN {{
        "coalesce(%s, s.slot)" % element("s.positions", "s.slot") if has_rows else "s.slot"
    }} END AS INTEGER) AS position,
    coalesce(r.reward, 0) AS reward,
    {{ timestamp("s.ts" if has_time else "CAST(NULL AS BIGINT)") }} AS shown_at,
    s.ranker{% for name in segments %}, s.segment_{{ loop.index0 }} AS {{ quote(name) }}{% endfor %}

FROM ({{ explode("listed", "items", "doc_id", "slot") }}) AS s
LEFT JOIN strongest_rewards AS r
    ON s.request_id = r.request_id AND s.ts = r.shown_ts AND s.slot = r.slot
WHERE CASE
    WHEN s.is_distinct OR s.n_docs = 0 THEN true
    ELSE s.doc_id IS NOT NULL AND {{ index_of("s.items", "s.doc_id") }} = s.slot
END

-- step malformed_shows
SELECT request_id, problem
FROM {{ "show_rows" if has_arrays else "placed_rows" }}
WHERE problem IS NOT NULL AND {{ in_day("counted_at") }}

-- step event_counts
-- A show counts on its own day, and so does a feedback event.
SELECT reason, event, count(*) AS n, count(CASE WHEN ts < shown_ts THEN 1 END) AS n_early
FROM classified WHERE {{ in_day("counted_at") }} GROUP BY reason, event
UNION ALL
SELECT 'answered', NULL, count(*), 0
FROM classified WHERE reason = 'matched' AND {{ in_day("shown_ts") }}
UNION ALL
SELECT 'deliveries', NULL, CAST(coalesce(sum(copies), 0) AS BIGINT), 0
FROM deliveries WHERE {{ in_day("ts") }}
UNION ALL
SELECT 'impressions', NULL, count(*), 0 FROM kept_shows WHERE {{ in_day("ts") }}
UNION ALL
SELECT 'malformed_shows', NULL, count(*), 0 FROM malformed_shows

-- step dropped_rows
-- The first few rows of each kind that earned nothing.
SELECT reason, request_id, doc_id, event, problem, delay
FROM (
    SELECT *, row_number() OVER (
        PARTITION BY reason, rewarded_event
        ORDER BY request_id NULLS LAST, doc_id NULLS LAST, event NULLS LAST, delay, problem
    ) AS nth
    FROM (
        SELECT
            reason, request_id, doc_id, event, problem, ts - shown_ts AS delay,
            CASE WHEN reward IS NOT NULL THEN lower(event) END AS rewarded_event
        FROM classified WHERE reason <> 'matched' AND {{ in_day("counted_at") }}
        UNION ALL
        SELECT 'malformed_shows', request_id, NULL, NULL, problem, NULL, NULL FROM malformed_shows
        UNION ALL
        SELECT 'duplicate_shows', request_id, NULL, NULL, NULL, NULL, NULL
        FROM first_deliveries WHERE {{ in_day("ts") }}
    ) AS dropped
) AS numbered
WHERE nth <= {{ n_samples }}

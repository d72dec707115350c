{# Where every row went. A show counts on its own day, and so does a feedback event. #}

-- step malformed_shows
SELECT request_id, problem
FROM {{ "show_rows" if has_arrays else "placed_rows" }}
WHERE problem IS NOT NULL AND {{ in_day("counted_at") }}

-- step extra_deliveries
-- Copies within one batch of rows were merged before they became deliveries.
SELECT request_id, n_deliveries - CASE WHEN is_first THEN 1 ELSE 0 END AS n_later, 0 AS n_copies
FROM repeats
WHERE (n_deliveries > 1 OR NOT is_first) AND {{ in_day("ts") }}
{% if not has_arrays %}
UNION ALL
SELECT request_id, 0, copies - 1 FROM lists WHERE copies > 1 AND {{ in_day("ts") }}
{% endif %}

-- step event_counts
-- One row per class and type of feedback, and one for each figure of the shows.
SELECT
    reason, event,
    count(CASE WHEN {{ in_day("counted_at") }} THEN 1 END) AS n,
    count(CASE WHEN {{ in_day("counted_at") }} AND counted_at < shown_ts THEN 1 END)
        AS n_before_show,
    count(CASE WHEN {{ in_day("shown_ts") }} THEN 1 END) AS n_by_day_of_show
FROM classified
GROUP BY reason, event
UNION ALL
SELECT reason, NULL, CAST(CASE reason
    WHEN 'impressions' THEN n_deliveries - n_later
    WHEN 'duplicate_shows' THEN {{ "n_later + n_copies" if has_duplicates else 0 }}
END AS BIGINT), 0, 0
FROM (SELECT count(*) AS n_deliveries FROM deliveries WHERE {{ in_day("ts") }}) AS served
CROSS JOIN (
    SELECT coalesce(sum(n_later), 0) AS n_later, coalesce(sum(n_copies), 0) AS n_copies
    FROM extra_deliveries
) AS extra
CROSS JOIN (VALUES ('impressions'), ('duplicate_shows')) AS figures (reason)
UNION ALL
SELECT 'malformed_shows', NULL, count(*), 0, 0 FROM malformed_shows

-- step dropped_rows
-- The first few rows of each kind that earned nothing.
SELECT reason, request_id, doc_id, event, problem, delay
FROM (
    SELECT *, row_number() OVER (
        PARTITION BY reason, rewarded_event
        ORDER BY concat_ws(' ', request_id, doc_id, event, problem, CAST(delay AS {{ text_type }}))
    ) AS nth
    FROM (
        SELECT
            reason, request_id, doc_id, event, problem, counted_at - shown_ts AS delay,
            CASE WHEN reward IS NOT NULL THEN lower(event) END AS rewarded_event
        FROM classified WHERE reason <> 'matched' AND {{ in_day("counted_at") }}
        UNION ALL
        SELECT 'malformed_shows', request_id, NULL, NULL, problem, NULL, NULL FROM malformed_shows
{% if has_duplicates %}
        UNION ALL
        SELECT 'duplicate_shows', request_id, NULL, NULL, NULL, NULL, NULL FROM extra_deliveries
{% endif %}
    ) AS dropped
) AS numbered
WHERE nth <= {{ n_samples }}

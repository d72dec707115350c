{# Where every row went. A show counts on its own day, and so does a feedback event. #}

-- step malformed_shows
SELECT request_id, problem
FROM {{ "show_rows" if has_arrays else "placed_rows" }}
WHERE problem IS NOT NULL AND {{ in_day("counted_at") }}

-- step redeliveries
SELECT request_id, n_deliveries - CASE WHEN is_first THEN 1 ELSE 0 END AS n
FROM repeats
WHERE {{ in_day("ts") }}

-- step duplicate_shows
SELECT request_id, n FROM redeliveries WHERE {{ "n > 0" if has_duplicates else "false" }}
{% if has_duplicates and not has_arrays %}
UNION ALL
SELECT request_id, copies - 1 FROM lists WHERE copies > 1 AND {{ in_day("ts") }}
{% endif %}

-- step event_counts
-- One row per class and type of feedback, and one for each figure of the shows.
SELECT reason, event, count(*) AS n, count(CASE WHEN ts < shown_ts THEN 1 END) AS n_early
FROM classified WHERE {{ in_day("counted_at") }} GROUP BY reason, event
UNION ALL
SELECT 'matched_by_show_day', NULL, count(*), 0
FROM classified WHERE reason = 'matched' AND {{ in_day("shown_ts") }}
UNION ALL
SELECT 'impressions', NULL, CAST(coalesce(sum(n), 0) AS BIGINT), 0
FROM (
    SELECT count(*) AS n FROM deliveries WHERE {{ in_day("ts") }}
    UNION ALL
    SELECT -n FROM redeliveries
) AS terms
UNION ALL
SELECT 'duplicate_shows', NULL, CAST(coalesce(sum(n), 0) AS BIGINT), 0 FROM duplicate_shows
UNION ALL
SELECT 'malformed_shows', NULL, count(*), 0 FROM malformed_shows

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
            reason, request_id, doc_id, event, problem, ts - shown_ts AS delay,
            CASE WHEN reward IS NOT NULL THEN lower(event) END AS rewarded_event
        FROM classified WHERE reason <> 'matched' AND {{ in_day("counted_at") }}
        UNION ALL
        SELECT 'malformed_shows', request_id, NULL, NULL, problem, NULL, NULL FROM malformed_shows
        UNION ALL
        SELECT 'duplicate_shows', request_id, NULL, NULL, NULL, NULL, NULL FROM duplicate_shows
    ) AS dropped
) AS numbered
WHERE nth <= {{ n_samples }}

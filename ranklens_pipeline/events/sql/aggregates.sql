{# A flat log (impression_log) becomes two small tables. `cuts` are the columns that both keep. #}

-- step impression_totals {{ "keep" if scans_cheaply }}
-- One row per impression.
SELECT
    impression_id, shown_at, query_id, {{ cuts }},
{% if checked %}
    -- Bits tell repeated positions apart far more cheaply than count(DISTINCT) does.
    count(position) > CASE
        WHEN max(position) - min(position) < 63
        THEN bit_count(bit_or(CAST(1 AS BIGINT) << (TRY_CAST(position AS UINTEGER) % 63)))
        ELSE coalesce(max(position) - min(position) + 1, 1)
    END AS repeats_position,
{% endif %}
    max(position) IS NULL AS is_empty,
    count(CASE WHEN reward > 0 THEN 1 END) AS n_clicks,
    min(CASE WHEN reward > 0 THEN position END) AS first_click,
    sum(reward) AS reward
FROM impression_log
GROUP BY impression_id, shown_at, query_id, {{ cuts }}

-- step traffic
-- One row per query and cut.
SELECT
    {{ cuts }}, query_id,
    count(*) AS n_impressions,
    count_if(is_empty) AS n_empty,
    count(first_click) AS n_clicked,
    sum(n_clicks) AS n_clicks,
    sum(n_clicks * n_clicks) AS click_square_sum,
    sum(reward) AS reward_sum,
    sum(reward * reward) AS reward_square_sum,
    coalesce(sum(1e0 / first_click), 0) AS reciprocal_rank_sum,
    coalesce(sum(1e0 / first_click / first_click), 0) AS reciprocal_rank_square_sum
FROM impression_totals
GROUP BY {{ cuts }}, query_id

-- step click_statistics {{ "keep" if checked }}
-- One row per query, document, position and cut.
SELECT
    {{ cuts }}, query_id, doc_id, position,
    count(*) AS n_shown,
    count(CASE WHEN reward > 0 THEN 1 END) AS n_rewarded,
    sum(reward) AS reward_sum,
    sum(reward * reward) AS reward_square_sum
{% if cascade %}
    , count(CASE WHEN first_click IS NULL OR position <= first_click THEN 1 END) AS n_reached
    , count(CASE WHEN position = first_click THEN 1 END) AS n_first
    , sum(CASE WHEN position = first_click THEN reward ELSE 0 END) AS first_reward_sum
    , sum(CASE WHEN position = first_click THEN reward * reward ELSE 0 END) AS first_reward_square_sum
FROM (
{% if scans_cheaply %}
    SELECT l.*, t.first_click
    FROM impression_log AS l
    LEFT JOIN (SELECT * FROM impression_totals WHERE first_click IS NOT NULL) AS t
        ON l.impression_id = t.impression_id
{% for key in ["shown_at", "query_id"] + (cut_columns if checked else []) %}
        AND l.{{ key }} IS NOT DISTINCT FROM t.{{ key }}
{% endfor %}
{% else %}
    SELECT *, min(CASE WHEN reward > 0 THEN position END)
        OVER (PARTITION BY impression_id, shown_at) AS first_click
    FROM impression_log
{% endif %}
) AS with_first_click
{% else %}
FROM impression_log
{% endif %}
WHERE doc_id IS NOT NULL OR position IS NOT NULL
GROUP BY {{ cuts }}, query_id, doc_id, position

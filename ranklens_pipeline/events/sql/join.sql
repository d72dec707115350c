{# show_rows or lists, and feedback_rows, become the impression log.
   Arrays stay whole until the last step: everything before it is as small as the events are. #}
{% set whole_list = "items, positions" if has_rows else "items" %}

-- step deliveries {{ "keep" if has_arrays and has_rows }}
-- One row each time a list was served.
{% if has_arrays and has_rows %}
-- A query that names no results takes the list that its impression events make up.
SELECT
    s.request_id, s.ts, {% for column in carried_columns %}s.{{ column }}, {% endfor %}

    CASE WHEN {{ size("s.items") }} > 0 THEN s.items ELSE l.items END AS items,
    CASE WHEN {{ size("s.items") }} > 0 THEN NULL ELSE l.positions END AS positions
FROM show_rows AS s
LEFT JOIN lists AS l
    ON s.request_id = l.request_id AND NOT l.is_repeat AND 2 * abs(l.ts - s.ts) <= {{ horizon }}
WHERE s.problem IS NULL
{% elif has_rows %}
SELECT request_id, ts, {{ carried }}, items, positions FROM lists
{% else %}
SELECT request_id, ts, {{ carried }}, items FROM show_rows WHERE problem IS NULL
{% endif %}

{% set tie_break %}
coalesce({{ size("items") }}, 0) DESC,
            coalesce({{ join(transform("items", "coalesce(item, '')"), "' '") }}, ''),
            {{ carried_columns | join(" NULLS LAST, ") }} NULLS LAST
{%- endset %}
{% macro is_first(order) %}
coalesce(ts - lag(ts) OVER (PARTITION BY request_id ORDER BY {{ order }}) > {{ horizon }}, true)
{%- endmacro %}
-- step repeats keep
-- A delivery is first unless its request had another within the horizon before it. At one instant
-- the longest list goes first, then sort order decides. An impression claims the feedback within
-- a horizon of it, unless an earlier one of the same request does.
SELECT *, greatest(
    ts - {{ horizon }},
    lag(ts + {{ horizon + 1 }}, 1, 0) OVER (PARTITION BY request_id, is_first ORDER BY ts)
) AS claims_from
FROM (
{% if scans_cheaply %}
    -- Only the keys of the few repeated requests are sorted. A hash that collides adds a request
    -- with one delivery, which changes nothing.
    SELECT request_id, ts, count(*) AS n_deliveries, {{ is_first("ts") }} AS is_first
    FROM deliveries
    WHERE hash(request_id) IN (
        SELECT hash(request_id) FROM deliveries GROUP BY hash(request_id) HAVING count(*) > 1
    )
    GROUP BY request_id, ts
{% else %}
    SELECT *, 1 AS n_deliveries, {{ is_first("ts, " ~ tie_break) }} AS is_first
    FROM deliveries
{% endif %}
) AS ordered

{% if scans_cheaply %}
-- step tie_winners keep
SELECT request_id, ts, {{ carried }}, {{ whole_list }}, claims_from
FROM (
    SELECT d.*, r.claims_from,
        row_number() OVER (PARTITION BY d.request_id, d.ts ORDER BY {{ tie_break }}) AS nth
    FROM deliveries AS d
    JOIN repeats AS r ON d.request_id = r.request_id AND d.ts = r.ts
    WHERE r.is_first AND r.n_deliveries > 1
) AS tied
WHERE nth = 1

{% endif %}
-- step kept_shows
-- One row per impression.
{% if scans_cheaply %}
SELECT d.request_id, d.ts, {{ carried }}, {{ whole_list }},
    coalesce(r.claims_from, d.ts - {{ horizon }}) AS claims_from
FROM deliveries AS d
LEFT JOIN repeats AS r ON d.request_id = r.request_id AND d.ts = r.ts
WHERE coalesce(r.is_first AND r.n_deliveries = 1, true)
UNION ALL
SELECT * FROM tie_winners
{% else %}
SELECT * FROM repeats WHERE is_first
{% endif %}

{% set can_earn = "f.problem IS NULL AND f.reward IS NOT NULL" %}
-- step paired
-- One row per feedback event, with its show if it can earn a reward.
SELECT
    f.request_id, f.doc_id, f.event, f.reward,
    {{ "f.ts AS counted_at, NULL AS problem" if scans_cheaply else "f.counted_at, f.problem" }},
    s.ts AS shown_ts, CAST(coalesce({{ index_of("s.items", "f.doc_id") }}, 0) AS INTEGER) AS slot
FROM kept_shows AS s
RIGHT JOIN feedback_rows AS f
    ON s.request_id = f.request_id AND f.ts BETWEEN s.claims_from AND s.ts + {{ horizon }}
{% if scans_cheaply %}
-- The other events, and the columns that only they need, take no room in the join.
WHERE {{ can_earn }}
UNION ALL
SELECT request_id, doc_id, event, reward, counted_at, problem, NULL, 0
FROM feedback_rows AS f
WHERE NOT ({{ can_earn }})
{% else %}
    AND {{ can_earn }}
{% endif %}

-- step classified keep
-- Each event is in exactly one class. Only samples need the document.
SELECT
    reason, request_id, CASE WHEN reason <> 'matched' THEN doc_id END AS doc_id, event, reward,
    counted_at, problem, shown_ts, slot
FROM (
    SELECT *, CASE
        WHEN problem IS NOT NULL THEN 'malformed'
        WHEN reward IS NULL THEN 'ignored'
        WHEN shown_ts IS NULL THEN 'no_show'
        WHEN slot = 0 THEN 'not_shown'
{% if window is not none %}
        WHEN counted_at - shown_ts NOT BETWEEN 0 AND {{ window }} THEN 'outside_window'
{% endif %}
        ELSE 'matched'
    END AS reason
    FROM paired
) AS judged

-- step earnings {{ "keep" if scans_cheaply }}
-- One row per rewarded impression. Computed apart, it leaves the last join all the memory, which
-- would otherwise spill the lists.
SELECT request_id, shown_ts, {{ collect_pairs("slot", "reward") }} AS earned
FROM classified
WHERE reason = 'matched' AND {{ in_day("shown_ts") }}
GROUP BY request_id, shown_ts

-- step listed
SELECT s.*, e.earned, CASE
    WHEN {{ size("items") }} > {{ longest_list }} THEN {{ fail(
        "concat('Request ', s.request_id, ' shows more than %d documents, the limit.')" % longest_list
    ) }}
    -- The first element nearly always answers, at a fraction of the cost.
    WHEN {{ element("items", 1) }} IS NOT NULL THEN true
    ELSE {{ n_distinct("items") }} > 0
END AS has_results
FROM kept_shows AS s
LEFT JOIN earnings AS e ON s.request_id = e.request_id AND s.ts = e.shown_ts
WHERE {{ in_day("s.ts") }}

{% set position %}
CASE WHEN item IS NOT NULL AND {{ index_of("items", "item") }} = slot THEN CAST({{
    "coalesce(%s, slot)" % element("positions", "slot") if has_rows else "slot"
}} AS INTEGER) ELSE 0 END
{%- endset %}
-- step impression_lists
-- One row per impression. Position 0 marks a slot that is blank, or repeats an earlier document.
-- A search without results has one slot, with neither a document nor a position.
SELECT
    request_id AS impression_id,
    query_id,
    CASE WHEN has_results THEN items ELSE {{ array("CAST(NULL AS %s)" % text_type) }} END AS doc_id,
    CASE
        WHEN has_results THEN {{ transform_slots("items", position) }}
        ELSE {{ array("CAST(NULL AS INTEGER)") }}
    END AS position,
    earned AS reward,
    {{ timestamp("ts" if has_time else "CAST(NULL AS BIGINT)") }} AS shown_at,
    ranker{% for name in segments %}, segment_{{ loop.index0 }} AS {{ quote(name) }}{% endfor %}

FROM listed

{% set arrays = ["doc_id", "position", "reward"] %}
{% set context %}
shown_at, ranker{% for name in segments %}, {{ quote(name) }}{% endfor %}
{%- endset %}
-- step impression_log
-- One row per shown document.
SELECT * FROM (
    SELECT
        impression_id, query_id,
{% for name in arrays %}
        {{ unnested(name) }} AS {{ name }},
{% endfor %}
        {{ context }}
    FROM (
        SELECT
            impression_id, query_id, doc_id, position,
            {{ transform_slots("position", "coalesce(%s, 0)" % greatest_of("reward", "slot")) }}
                AS reward,
            {{ context }}
        FROM impression_lists
    ) AS rewarded {{ unnesting(arrays | join(", ")) }}
) AS slots
WHERE position IS DISTINCT FROM 0

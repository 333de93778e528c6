CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    type TEXT NOT NULL,
    candidate TEXT,
    data TEXT NOT NULL
);
CREATE INDEX events_by_candidate ON events (candidate) WHERE candidate IS NOT NULL;

-- One row, derived from the events, so that a list of runs need not read them.
CREATE TABLE summary (id INTEGER PRIMARY KEY CHECK (id = 1), data TEXT NOT NULL);

CREATE VIEW candidates AS
SELECT
    asked.candidate AS id,
    json_extract(asked.data, '$.operator') AS operator,
    json_extract(asked.data, '$.model') AS model,
    json_extract(asked.data, '$.group') AS "group",
    json_extract(asked.data, '$.generation') AS generation,
    coalesce(settled.type, 'pending') AS status,
    json_extract(settled.data, '$.score') AS score,
    coalesce(json_extract(settled.data, '$.error'), json_extract(settled.data, '$.reason')) AS error,
    (
        SELECT json_extract(data, '$.code') FROM events
        WHERE candidate = asked.candidate AND type IN ('written', 'repaired')
        ORDER BY seq DESC LIMIT 1
    ) AS code
FROM events AS asked
LEFT JOIN events AS settled
    ON settled.candidate = asked.candidate AND settled.type IN ('scored', 'failed', 'skipped')
WHERE asked.type = 'asked';

CREATE VIEW ancestry AS
SELECT events.candidate AS child, parent.value AS parent, parent.key AS position
FROM events, json_each(events.data, '$.parents') AS parent
WHERE events.type = 'asked';

CREATE VIEW calls AS
SELECT
    seq,
    candidate,
    json_extract(data, '$.purpose') AS purpose,
    json_extract(data, '$.model') AS model,
    coalesce(json_extract(data, '$.input_tokens'), 0) AS input_tokens,
    coalesce(json_extract(data, '$.output_tokens'), 0) AS output_tokens,
    json_extract(data, '$.dollars') AS dollars,
    json_extract(data, '$.seconds') AS seconds,
    json_extract(data, '$.prompt') AS prompt,
    json_extract(data, '$.text') AS reply
FROM events
WHERE type = 'replied';

-- The values that views and logs mask, and the policies that stacks gave buckets.

-- +goose Up

CREATE TABLE sensitive_values (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- What stacks were given before this table: parameters, what secure references came to, and functions' NoEcho answers.
INSERT INTO sensitive_values (id, scope, doc)
WITH parameters (parameter) AS (
    SELECT p.value FROM (SELECT doc FROM stacks UNION ALL SELECT doc FROM stack_deployments) AS s, json_each(s.doc, '$.parameters') AS p
    WHERE p.value ->> '$.sensitive'
), found (text) AS (
    SELECT parameter ->> '$.value' FROM parameters
    UNION SELECT parameter ->> '$.resolved' FROM parameters
    UNION SELECT l.value FROM stack_resources AS r, json_each(r.doc, '$.lookups') AS l
        WHERE l.value IN (SELECT value FROM json_each(r.doc, '$.applied.secrets'))
    UNION SELECT a.value FROM stack_resources AS r, json_each(r.doc, '$.attributes') AS a
        WHERE a.type = 'text' AND a.key IN (SELECT value FROM json_each(r.doc, '$.hidden'))
), numbered (id, text) AS (
    SELECT 'earlier-' || row_number() OVER (), text FROM found WHERE text > ''
)
SELECT id, '', json_object('id', id, 'value', text) FROM numbered;

-- An AWS::S3::BucketPolicy was only a record. It now is its bucket's policy, unless S3's own API has set one.
UPDATE buckets SET doc = json_set(buckets.doc, '$.settings.policy', (r.doc ->> '$.properties.PolicyDocument') || '')
FROM resources AS r
WHERE r.scope LIKE 'AWS::S3::BucketPolicy/%' AND r.doc ->> '$.identifier' = buckets.id AND buckets.doc ->> '$.settings.policy' IS NULL;

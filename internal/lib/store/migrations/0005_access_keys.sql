-- The keys that operators have added.

-- +goose Up

-- id: the access key's id; name: what the operator called it
CREATE TABLE access_keys (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

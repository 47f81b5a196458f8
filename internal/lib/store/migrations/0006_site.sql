-- The seed of SSH host keys, and the host's accounts as last read.

-- +goose Up

CREATE TABLE site (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

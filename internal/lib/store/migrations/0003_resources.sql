-- The resource registry and Cloud Control.

-- +goose Up

-- Properties as they were written. scope: type and region
CREATE TABLE resources (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX resources_by_scope ON resources (scope, seq);

-- id: type, region, operation, identifier and token; scope: the day of use, for pruning
CREATE TABLE resource_tokens (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX resource_tokens_by_scope ON resource_tokens (scope, seq);

-- Cloud Control's requests. scope: region; name: the client token
CREATE TABLE resource_requests (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX resource_requests_by_scope ON resource_requests (scope, seq);

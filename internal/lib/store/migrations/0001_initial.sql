-- Every table has the same columns (see store.Table). The document is JSON.

-- +goose Up

-- scope: region; name: the cluster's
CREATE TABLE clusters (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX clusters_by_scope ON clusters (scope, seq);

-- scope: cluster id; name: the group's
CREATE TABLE node_groups (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX node_groups_by_scope ON node_groups (scope, seq);

-- scope: cluster id; name: the queue's
CREATE TABLE queues (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX queues_by_scope ON queues (scope, seq);

-- scope: cluster id; name: the host name while the instance is live, so that
-- no node can have two
CREATE TABLE instances (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX instances_by_scope ON instances (scope, seq);

-- id: region, operation and token; scope: the day of first use, for pruning
CREATE TABLE client_tokens (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX client_tokens_by_scope ON client_tokens (scope, seq);

-- What node groups refer to. scope: type and region; name: where AWS keeps it unique
CREATE TABLE records (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;
CREATE INDEX records_by_scope ON records (scope, seq);

-- What tells an older store from the present one, and the records of deleted data.

-- +goose Up

-- One row. See store.Generation.
CREATE TABLE generation (
    seq     INTEGER PRIMARY KEY,
    lineage TEXT NOT NULL,
    number  INTEGER NOT NULL
) STRICT;
INSERT INTO generation VALUES (1, lower(hex(randomblob(8))), 0);

-- At most one row, of the last time that the store was taken although it might be behind
CREATE TABLE acceptance (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- Those that have left a volume behind. scope: empty
CREATE TABLE deleted_clusters (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- id: the share that has the files; scope: empty
CREATE TABLE kept_file_systems (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- The object store. Its tables are read in the order of their names, in which
-- keys are in hexadecimal so that any key sorts by its bytes.

-- +goose Up

-- scope: empty; name: the bucket's
CREATE TABLE buckets (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- Every version and delete marker. scope: bucket; name: key, then newest first
CREATE TABLE object_versions (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- A copy of each key's newest version, unless that is a delete marker, so that
-- a listing costs nothing for history. scope: bucket; name: key
CREATE TABLE objects (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- Multipart uploads under way. scope: bucket; name: key, then upload id
CREATE TABLE uploads (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- scope: upload id; name: the part's number
CREATE TABLE upload_parts (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

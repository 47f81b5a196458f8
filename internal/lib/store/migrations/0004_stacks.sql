-- CloudFormation stacks.

-- +goose Up

-- scope: region; name: the stack's, until it is deleted
CREATE TABLE stacks (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- A template with its parameters. scope: stack id
CREATE TABLE stack_deployments (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- One for each physical resource, so two during a replacement. scope: stack id
CREATE TABLE stack_resources (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- scope: the id of the outermost stack; name: the event's number, newest first
CREATE TABLE stack_events (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- scope: stack id; name: the change set's
CREATE TABLE stack_change_sets (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- scope: region; name: the export's
CREATE TABLE stack_exports (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- scope: the id of the stack that imports
CREATE TABLE stack_imports (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

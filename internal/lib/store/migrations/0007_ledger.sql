-- The ledger: what has happened in clusters. It outlives them.

-- +goose Up

-- Each change of an instance, for the ledger to take. The triggers below fill
-- it in the change's own transaction, so that neither a crash nor the deletion
-- of the cluster loses one. scope: empty
CREATE TABLE instance_news (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    doc   TEXT NOT NULL
) STRICT;

INSERT INTO instance_news (id, scope, doc) SELECT id, '', json_remove(doc, '$.secret') FROM instances;

-- +goose StatementBegin
CREATE TRIGGER instance_added AFTER INSERT ON instances BEGIN
    INSERT INTO instance_news (id, scope, doc) VALUES (NEW.id, '', json_remove(NEW.doc, '$.secret'));
END;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE TRIGGER instance_changed AFTER UPDATE ON instances WHEN NEW.doc <> OLD.doc BEGIN
    DELETE FROM instance_news WHERE id = NEW.id;
    INSERT INTO instance_news (id, scope, doc) VALUES (NEW.id, '', json_remove(NEW.doc, '$.secret'));
END;
-- +goose StatementEnd

-- One for each cluster that there is or was. scope: empty
CREATE TABLE ledger_books (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- What each group's ended instances have cost. scope: cluster id
CREATE TABLE ledger_spending (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT,
    doc   TEXT NOT NULL,
    UNIQUE (scope, name)
) STRICT;

-- The next three are each a store.History, with times in Unix seconds. scope: cluster id

-- Instances and their prices. name: the node's
CREATE TABLE ledger_leases (
    seq   INTEGER PRIMARY KEY,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    doc   TEXT NOT NULL
) STRICT;
CREATE INDEX ledger_leases_by_end ON ledger_leases (scope, ended, began);
CREATE INDEX ledger_leases_by_name ON ledger_leases (scope, name, ended, began);

-- Each run of each job.
CREATE TABLE ledger_runs (
    seq   INTEGER PRIMARY KEY,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    doc   TEXT NOT NULL
) STRICT;
CREATE INDEX ledger_runs_by_end ON ledger_runs (scope, ended, began);

-- Counts of nodes and jobs.
CREATE TABLE ledger_samples (
    seq   INTEGER PRIMARY KEY,
    id    TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    name  TEXT NOT NULL,
    began INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    doc   TEXT NOT NULL
) STRICT;
CREATE INDEX ledger_samples_by_end ON ledger_samples (scope, ended, began);

-- Every store.Log. position: where the record ends
CREATE TABLE log_records (
    log      TEXT NOT NULL,
    position INTEGER NOT NULL,
    record   BLOB NOT NULL,
    PRIMARY KEY (log, position)
) STRICT;

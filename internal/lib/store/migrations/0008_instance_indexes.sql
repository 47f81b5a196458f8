-- What keeps questions about instances from reading them all. SQLite uses an
-- index on an expression only for a query that spells it the same way.

-- +goose Up

CREATE INDEX instances_by_hostname ON instances (scope, doc ->> '$.hostname');
CREATE INDEX instances_by_group ON instances (scope, doc ->> '$.compute.groupName');
CREATE INDEX instances_by_role ON instances (scope, doc ->> '$.role');
CREATE INDEX instances_by_end ON instances (scope, julianday(doc ->> '$.endedAt')) WHERE name IS NULL;

-- The place that a live instance holds, or NULL.
ALTER TABLE instances ADD COLUMN place TEXT AS (
    CASE WHEN name IS NOT NULL AND doc ->> '$.compute.placed' THEN json_object(
        'groupId', doc ->> '$.compute.groupId', 'type', doc ->> '$.compute.type',
        'subnetId', doc ->> '$.compute.subnetId', 'zone', doc ->> '$.compute.placement.zone'
    ) END
);

-- How many instances hold each place. Only the triggers below write it.
CREATE TABLE instance_places (
    seq   INTEGER PRIMARY KEY,
    place TEXT NOT NULL UNIQUE,
    held  INTEGER NOT NULL,
    doc   TEXT AS (json_set(place, '$.held', held))
) STRICT;

INSERT INTO instance_places (place, held) SELECT place, count(*) FROM instances WHERE place IS NOT NULL GROUP BY place;

-- +goose StatementBegin
CREATE TRIGGER place_taken AFTER INSERT ON instances WHEN NEW.place IS NOT NULL BEGIN
    INSERT INTO instance_places (place, held) VALUES (NEW.place, 1) ON CONFLICT (place) DO UPDATE SET held = held + 1;
END;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE TRIGGER place_changed AFTER UPDATE ON instances WHEN NEW.place IS NOT OLD.place BEGIN
    DELETE FROM instance_places WHERE place = OLD.place AND held = 1;
    UPDATE instance_places SET held = held - 1 WHERE place = OLD.place;
    INSERT INTO instance_places (place, held) SELECT NEW.place, 1 WHERE NEW.place IS NOT NULL
        ON CONFLICT (place) DO UPDATE SET held = held + 1;
END;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE TRIGGER place_left AFTER DELETE ON instances WHEN OLD.place IS NOT NULL BEGIN
    DELETE FROM instance_places WHERE place = OLD.place AND held = 1;
    UPDATE instance_places SET held = held - 1 WHERE place = OLD.place;
END;
-- +goose StatementEnd

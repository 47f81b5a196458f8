-- Prepares a copy of another cluster's accounting database, in the current
-- database, to be added to the live one. {old} and {live} start the names of
-- each cluster's own tables, and {db} is the live database.

-- The id that each row will have: that of the live row with the same name, or else one past all live ids.
CREATE TABLE new_ids (kind CHAR(8), old_id BIGINT UNSIGNED, new_id BIGINT UNSIGNED, PRIMARY KEY (kind, old_id));
INSERT INTO new_ids
SELECT 'tres', o.id, COALESCE(l.id, o.id + (SELECT GREATEST(MAX(id) - 1000, 0) FROM {db}.tres_table))
FROM tres_table o LEFT JOIN {db}.tres_table l USING (type, name);
INSERT INTO new_ids
SELECT 'qos', o.id, COALESCE(l.id, o.id + (SELECT MAX(id) FROM {db}.qos_table))
FROM qos_table o LEFT JOIN {db}.qos_table l USING (name);
INSERT INTO new_ids
SELECT 'assoc', o.id_assoc, COALESCE(l.id_assoc, o.id_assoc + (SELECT MAX(id_assoc) FROM {db}.`{live}assoc_table`))
FROM `{old}assoc_table` o LEFT JOIN {db}.`{live}assoc_table` l USING (user, acct, `partition`);
INSERT INTO new_ids
SELECT 'script', o.hash_inx, COALESCE(l.hash_inx, o.hash_inx + (SELECT COALESCE(MAX(hash_inx), 0) FROM {db}.`{live}job_script_table`))
FROM `{old}job_script_table` o LEFT JOIN {db}.`{live}job_script_table` l USING (script_hash);
INSERT INTO new_ids
SELECT 'env', o.hash_inx, COALESCE(l.hash_inx, o.hash_inx + (SELECT COALESCE(MAX(hash_inx), 0) FROM {db}.`{live}job_env_table`))
FROM `{old}job_env_table` o LEFT JOIN {db}.`{live}job_env_table` l USING (env_hash);

-- A user who has a default account keeps it.
UPDATE `{old}assoc_table` SET is_def = 0
WHERE user IN (SELECT user FROM {db}.`{live}assoc_table` WHERE is_def = 1 AND deleted = 0);

-- A lineage is the path of accounts from the root. An account that both clusters have may have another parent now.
CREATE TABLE shared_accounts
SELECT o.lineage AS old_path, l.lineage AS live_path
FROM `{old}assoc_table` o JOIN {db}.`{live}assoc_table` l USING (user, acct, `partition`) WHERE user = '';
UPDATE `{old}assoc_table` o SET lineage = COALESCE((
    SELECT CONCAT(live_path, SUBSTRING(o.lineage, CHAR_LENGTH(old_path) + 1)) FROM shared_accounts
    WHERE LEFT(o.lineage, CHAR_LENGTH(old_path)) = old_path ORDER BY CHAR_LENGTH(old_path) DESC LIMIT 1
), lineage);

-- What was open when the cluster went would count as use for ever. State 4 is CANCELLED.
SET @ended = GREATEST(
    (SELECT COALESCE(MAX(GREATEST(mod_time, time_start, time_end)), 0) FROM `{old}job_table`),
    (SELECT COALESCE(MAX(GREATEST(time_start, time_end)), 0) FROM `{old}event_table`));
UPDATE `{old}job_table` SET state = 4, time_end = @ended WHERE time_end = 0;
UPDATE `{old}step_table` SET state = 4, time_end = GREATEST(time_start, @ended) WHERE time_end = 0;
UPDATE `{old}suspend_table` SET time_end = GREATEST(time_start, @ended) WHERE time_end = 0;
UPDATE `{old}event_table` SET time_end = @ended WHERE time_end = 0;

-- What a search finds an event by; `store/search.rs` says what is in it.
ALTER TABLE event ADD COLUMN words tsvector;
-- Those that an earlier release has written, until a replica has caught up with them.
CREATE INDEX event_without_words ON event (team_id, seq) WHERE words IS NULL;
-- A search reads all that is pending, and a command may have to wait while that is merged.
CREATE INDEX event_words ON event USING gin (words) WITH (gin_pending_list_limit = 128);

-- The first word of its summary's RESULT section.
ALTER TABLE work ADD COLUMN result text;
UPDATE work SET result = stated.word FROM (
    SELECT id, lower(coalesce(substring(result_summary FROM '(?w)^[ #*-]*RESULT[ *]*:\W*(\w+)'),
                              substring(result_summary FROM '(?wi)^[ #*-]*result(?:[ *]*:|\s*$)\W*(\w+)'))) AS word FROM work) stated
WHERE stated.id = work.id AND stated.word IN ('partial', 'failed', 'blocked');
CREATE INDEX work_partly_done ON work (run_id) WHERE status = 'done' AND result <> 'done';
CREATE INDEX work_open ON work (team_id, array_position('{urgent,high,normal,low}', priority::text), ready DESC, handle)
    WHERE status = 'open';

-- For a Team: the Request has had no response that settles it. For a person: it waits for theirs.
-- A replica of an earlier release leaves it true, so whoever reads it looks at the Request as well.
ALTER TABLE request_party ADD COLUMN is_waiting boolean NOT NULL DEFAULT false;
ALTER TABLE request_party ALTER COLUMN is_waiting SET DEFAULT true;
UPDATE request_party p SET is_waiting = true FROM request r, LATERAL (SELECT record -> 'response' ->> 'answer' AS answer) latest
WHERE r.id = p.request_id AND p.is_open AND CASE record -> 'asked' ->> 'kind'
    WHEN 'question' THEN coalesce(answer, 'defer') = 'defer'
    WHEN 'authorization' THEN r.status = 'requested' AND answer IS DISTINCT FROM 'act'
    ELSE true END;
CREATE INDEX ON request_party (party_id, request_id) WHERE is_open AND is_waiting;
CREATE INDEX request_about ON request ((record -> 'work' ->> 0), id);

-- For a steer: who gave it and their own words, which go as mail if it is not applied.
ALTER TABLE control ADD COLUMN sender_id uuid, ADD COLUMN body text NOT NULL DEFAULT '';

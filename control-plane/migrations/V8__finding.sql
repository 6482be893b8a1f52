-- What a search finds an event by; `store/search.rs` says what is in it.
ALTER TABLE event ADD COLUMN words tsvector;
UPDATE event e SET words = (
    SELECT setweight(to_tsvector('english', spaced) || to_tsvector('simple', spaced), 'A')
           || to_tsvector('english', replace(e.kind, '_', ' ') || ' ' || e.actor) || array_to_tsvector(ARRAY[e.team_id::text])
    FROM (SELECT concat_ws(' ', e.detail,
              (SELECT concat_ws(' ', title, context, completion_criteria) FROM work WHERE id = e.work_id AND e.kind = 'work_created'),
              (SELECT body FROM message m WHERE m.team_id = e.team_id AND m.seq = e.seq)) AS text) whole,
         regexp_replace(replace(lower(left(text, 16000)), '/', ' '), '([\u2e80-\ud7a3\uf900-\ufaff])', ' \1 ', 'g') AS spaced);
-- A search reads all that is pending, and a command may have to wait while that is merged.
CREATE INDEX event_words ON event USING gin (words) WITH (gin_pending_list_limit = 128);

-- The first word of its summary's RESULT section.
ALTER TABLE work ADD COLUMN result text;
UPDATE work SET result = lower(substring(result_summary FROM '(?i)\mresult\W+(partial|failed|blocked)\M'))
    WHERE result_summary !~ '\mRESULT\W+(?:[Dd]one|DONE|[Cc]ompleted)';
CREATE INDEX work_partly_done ON work (run_id) WHERE status = 'done' AND result <> 'done';
CREATE INDEX work_open ON work (team_id, array_position('{urgent,high,normal,low}', priority::text), ready DESC, handle)
    WHERE status = 'open';

-- For a Team: the Request has had no response that settles it. For a person: it waits for theirs.
ALTER TABLE request_party ADD COLUMN is_waiting boolean NOT NULL DEFAULT false;
UPDATE request_party p SET is_waiting = true FROM request r, LATERAL (SELECT record -> 'response' ->> 'answer' AS answer) latest
WHERE r.id = p.request_id AND p.is_open AND CASE record -> 'asked' ->> 'kind'
    WHEN 'question' THEN coalesce(answer, 'defer') = 'defer'
    WHEN 'authorization' THEN r.status = 'requested' AND answer IS DISTINCT FROM 'act'
    ELSE true END;
CREATE INDEX ON request_party (party_id, request_id) WHERE is_waiting;
CREATE INDEX request_about ON request ((record -> 'work' ->> 0), id);

-- For a steer: who gave it and their own words, which go as mail if it is not applied.
ALTER TABLE control ADD COLUMN sender_id uuid, ADD COLUMN body text NOT NULL DEFAULT '';

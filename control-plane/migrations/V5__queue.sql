-- What a Team's merge queue remembers; `domain/queue.rs` says what.
CREATE TABLE queue (
    team_id   uuid PRIMARY KEY REFERENCES team,
    state     jsonb NOT NULL,
    -- It has something in hand.
    is_active boolean NOT NULL,
    -- Work is waiting in it, and only a member could move that on.
    is_stuck  boolean NOT NULL
);

-- The latest result of each check on each tree.
CREATE TABLE check_result (
    team_id  uuid,
    key      text,
    found    jsonb NOT NULL,
    log      text NOT NULL,
    ended_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team_id, key)
);
CREATE INDEX ON check_result (ended_at);

-- Another Node, or a ci member, that may take a Team's checks.
CREATE TABLE checker (
    team_id    uuid REFERENCES team,
    id         uuid,
    -- The row stays, so that a Node is told to stop.
    is_allowed boolean NOT NULL,
    PRIMARY KEY (team_id, id)
);
CREATE INDEX ON checker (id);

-- A lease is now on a job of any checker's. An evaluation that was under way is offered again, under its new name.
DELETE FROM lease WHERE job LIKE 'evaluate %';
UPDATE lease SET job = job || ' ' || work_id;
ALTER TABLE lease DROP CONSTRAINT lease_pkey, ADD PRIMARY KEY (team_id, job), ADD COLUMN node_id uuid;
ALTER TABLE lease ALTER COLUMN member_id DROP NOT NULL;

-- Work that waited only for a runner is now the queue's too.
UPDATE work SET node_task = 'queued' WHERE status = 'review' AND node_task IS NULL AND assessment ->> 'fork' IS NOT NULL
    AND assessment @? '$.verdicts[*] ? (@.status == "pending" && @.gate starts with "ci:")';

ALTER TABLE node ADD COLUMN checks_at_once bigint NOT NULL DEFAULT 2;

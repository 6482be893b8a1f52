-- Where Work was imported from. The key is the hash of that in lower case, and the digest that of the item as last read.
ALTER TABLE work ADD COLUMN source text,
                 ADD COLUMN source_key bytea,
                 ADD COLUMN source_digest bytea,
                 -- How many unfinished Works wait for it, directly or through others.
                 ADD COLUMN waiting bigint NOT NULL DEFAULT 0,
                 -- The helper's Node on which its branch was last worked on. NULL for the Team's own.
                 ADD COLUMN helper_node_id uuid;
CREATE INDEX ON work (team_id, source_key, handle) WHERE source_key IS NOT NULL;
DROP INDEX work_to_offer;
CREATE INDEX work_to_offer
    ON work (team_id, eligible_roles, array_position('{urgent,high,normal,low}', priority::text), waiting DESC, handle)
    WHERE status = 'open' AND owner_id IS NULL AND claim_mode = 'team_claim' AND ready;

ALTER TABLE team_run ADD COLUMN budget_work_turns bigint, ADD COLUMN budget_work_microdollars bigint;

ALTER TABLE membership ADD COLUMN pool text, ADD COLUMN leaving boolean NOT NULL DEFAULT false;

-- `fallback` is the place in `fallbacks` of the one in use, from 1, and 0 for the member's own provider.
ALTER TABLE agent_session ADD COLUMN fallbacks text[] NOT NULL DEFAULT '{}',
                          ADD COLUMN fallback bigint NOT NULL DEFAULT 0,
                          ADD COLUMN fallback_until timestamptz;

-- The provider that it has been taken off, until it has completed a turn on the next.
ALTER TABLE member_run ADD COLUMN left_provider text;

-- The native sessions of a member's other Work, which are resumed if that comes back.
CREATE TABLE shelved_session (
    session_id        uuid REFERENCES agent_session,
    work_id           uuid REFERENCES work,
    native_session_id text NOT NULL,
    native_confirmed  boolean NOT NULL,
    PRIMARY KEY (session_id, work_id)
);

-- A helper is a Team whose agents take its home Team's Work. Each is on both rosters, under one id.
ALTER TABLE team ADD COLUMN home_id uuid REFERENCES team,
                 -- When its Node was first seen to be offline.
                 ADD COLUMN missing_since timestamptz;
CREATE INDEX ON team (home_id) WHERE home_id IS NOT NULL;
CREATE UNIQUE INDEX one_helper_per_node ON team (home_id, node_id) WHERE home_id IS NOT NULL AND NOT archived;
DROP INDEX membership_agent_id_idx;
CREATE UNIQUE INDEX ON membership (agent_id, team_id) WHERE removed_at IS NULL;

-- A session belongs to a Team on its own Node, and takes its Work from the board of that Team or of its home.
ALTER TABLE team ADD UNIQUE (id, node_id);
ALTER TABLE agent_session ADD FOREIGN KEY (team_id, node_id) REFERENCES team (id, node_id),
                          ADD COLUMN home_id uuid REFERENCES team,
                          ADD COLUMN board_id uuid GENERATED ALWAYS AS (coalesce(home_id, team_id)) STORED;
CREATE INDEX ON agent_session (board_id) WHERE ended_at IS NULL;

-- What it may spend in all, in a Team with helpers; `domain/turn/shares.rs` says how that is dealt.
ALTER TABLE turn ADD COLUMN share_tokens bigint, ADD COLUMN share_microdollars bigint;

-- The helper's Node that is asked. NULL for the Team's own.
ALTER TABLE errand ADD COLUMN node_id uuid;

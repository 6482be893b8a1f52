-- `team_id` leads the key of everything that a Team owns. Each `name_key` is its name in lower case,
-- computed by Harness so that it does not depend on the database's locale.

-- PostgreSQL parses a table's CHECK constraints anew for each statement, and a domain's only once.
CREATE DOMAIN permission AS text CHECK (VALUE IN ('read_only', 'workspace_write', 'full_access'));
CREATE DOMAIN priority AS text CHECK (VALUE IN ('urgent', 'high', 'normal', 'low'));
CREATE DOMAIN work_status AS text CHECK (VALUE IN ('open', 'in_progress', 'blocked', 'review', 'done', 'cancelled'));

CREATE TABLE space (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    name           text NOT NULL,
    address        text NOT NULL,
    -- Where browsers reach a console, as the last replica to start one said.
    console_url    text,
    -- Replaced by `harness server restored`.
    epoch          uuid NOT NULL DEFAULT gen_random_uuid(),
    ca_certificate text NOT NULL,
    ca_key_sealed  bytea NOT NULL
);

CREATE TABLE person (
    id         uuid PRIMARY KEY,
    name       text NOT NULL,
    name_key   text COLLATE "C" NOT NULL CONSTRAINT person_name_taken UNIQUE,
    admin      boolean NOT NULL,
    focus      text NOT NULL DEFAULT '',
    topics     text[] NOT NULL DEFAULT '{}',
    described_at timestamptz,
    revoked_at timestamptz
);

CREATE TABLE node (
    id             uuid PRIMARY KEY,
    name           text NOT NULL,
    name_key       text COLLATE "C" NOT NULL CONSTRAINT node_name_taken UNIQUE,
    generation     bigint NOT NULL DEFAULT 0,
    instance_id    uuid,
    link_id        uuid,
    last_heartbeat timestamptz,
    online_until   timestamptz,
    draining       boolean NOT NULL DEFAULT false,
    revoked_at     timestamptz
);

CREATE TABLE node_operator (
    node_id   uuid REFERENCES node,
    person_id uuid REFERENCES person,
    PRIMARY KEY (node_id, person_id)
);
CREATE INDEX ON node_operator (person_id);

CREATE TABLE provider (
    node_id       uuid REFERENCES node,
    name          text,
    kind          text NOT NULL,
    permissions   text[] NOT NULL,
    capabilities  text[] NOT NULL,
    priced_models text[] NOT NULL,
    PRIMARY KEY (node_id, name)
);

-- A project that is no longer offered keeps its row, because Teams refer to it.
CREATE TABLE project (
    node_id uuid REFERENCES node,
    id      uuid,
    name    text NOT NULL,
    path    text NOT NULL,
    base    text,
    landing text NOT NULL CHECK (landing IN ('branch', 'pr')),
    offered boolean NOT NULL,
    PRIMARY KEY (node_id, id)
);

CREATE TABLE team (
    id            uuid PRIMARY KEY,
    name          text NOT NULL,
    name_key      text COLLATE "C" NOT NULL CONSTRAINT team_name_taken UNIQUE,
    node_id       uuid NOT NULL REFERENCES node,
    project_id    uuid,
    permission    permission NOT NULL,
    host_id       uuid NOT NULL,
    fresh_sessions boolean NOT NULL,
    -- Replaced whenever its members, their MemberRuns or its project change.
    roster_id     uuid NOT NULL DEFAULT gen_random_uuid(),
    seq           bigint NOT NULL DEFAULT 0,
    last_handle   bigint NOT NULL DEFAULT 0,
    latest_run_id uuid,
    run_is_open   boolean NOT NULL DEFAULT false,
    -- The inline checks that its latest run puts on every new Work.
    run_checks    text[] NOT NULL DEFAULT '{}',
    archived      boolean NOT NULL DEFAULT false,
    -- The counters of the loop breakers; `domain/pace.rs` says what each means.
    mail_turns      bigint NOT NULL DEFAULT 0,
    loop_reported   boolean NOT NULL DEFAULT false,
    fruitless_turns bigint NOT NULL DEFAULT 0,
    stall_told      text NOT NULL DEFAULT 'nobody',
    finish_told     text NOT NULL DEFAULT 'nobody',
    -- The time of its last event, and when a reminder or a stall alert may next be due.
    moved_at      timestamptz NOT NULL DEFAULT now(),
    due_at        timestamptz,
    FOREIGN KEY (node_id, project_id) REFERENCES project
) WITH (fillfactor = 50);
CREATE INDEX ON team (node_id, project_id);
CREATE INDEX ON team (due_at) WHERE due_at IS NOT NULL;

CREATE FUNCTION refuse_to_move_team() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a Team''s Node never changes';
END $$;
CREATE TRIGGER team_stays_on_its_node BEFORE UPDATE OF node_id ON team
    FOR EACH ROW WHEN (OLD.node_id <> NEW.node_id) EXECUTE FUNCTION refuse_to_move_team();

CREATE TABLE agent (
    id     uuid PRIMARY KEY,
    kind   text NOT NULL CHECK (kind IN ('managed', 'external', 'ci')),
    -- False until its ticket is first used.
    joined boolean NOT NULL
);

CREATE TABLE membership (
    team_id     uuid REFERENCES team,
    id          uuid,
    name        text NOT NULL,
    name_key    text NOT NULL,
    role        text NOT NULL,
    person_id   uuid REFERENCES person,
    agent_id    uuid REFERENCES agent,
    owned_paths text[] NOT NULL,
    is_owner    boolean NOT NULL,
    removed_at  timestamptz,
    PRIMARY KEY (team_id, id),
    CHECK (num_nonnulls(person_id, agent_id) = 1),
    CHECK (NOT is_owner OR person_id IS NOT NULL)
);
CREATE UNIQUE INDEX ON membership (team_id, name_key) WHERE removed_at IS NULL;
CREATE UNIQUE INDEX ON membership (person_id, team_id) WHERE removed_at IS NULL;
CREATE UNIQUE INDEX ON membership (agent_id) WHERE removed_at IS NULL;
ALTER TABLE team ADD FOREIGN KEY (id, host_id) REFERENCES membership DEFERRABLE INITIALLY DEFERRED;

-- It leads to one external or ci member. Any number of keys can be registered with it.
CREATE TABLE ticket (
    team_id     uuid NOT NULL,
    id          uuid PRIMARY KEY,
    member_id   uuid NOT NULL,
    secret_hash bytea NOT NULL UNIQUE,
    note        text NOT NULL,
    expires_at  timestamptz NOT NULL,
    -- When its keys stop working: at once if it is revoked or its member goes, and a ci ticket's when it expires.
    keys_end_at timestamptz,
    revoked     boolean NOT NULL DEFAULT false,
    FOREIGN KEY (team_id, member_id) REFERENCES membership
);
CREATE INDEX ON ticket (team_id) WHERE NOT revoked;
CREATE INDEX ON ticket (keys_end_at);

CREATE TABLE credential (
    key_hash   bytea PRIMARY KEY,
    person_id  uuid REFERENCES person,
    node_id    uuid REFERENCES node,
    ticket_id  uuid REFERENCES ticket,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    CHECK (num_nonnulls(person_id, node_id, ticket_id) = 1)
);
CREATE INDEX ON credential (person_id);
CREATE INDEX ON credential (node_id);
CREATE INDEX ON credential (ticket_id);

-- A link that has yet to be followed, or a browser's login. It lasts no longer than the key that made it.
CREATE TABLE console_login (
    secret_hash bytea PRIMARY KEY,
    is_link     boolean NOT NULL,
    key_hash    bytea NOT NULL REFERENCES credential,
    by_agent    boolean NOT NULL,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX ON console_login (expires_at);

CREATE TABLE invitation (
    id          uuid PRIMARY KEY,
    secret_hash bytea NOT NULL UNIQUE,
    -- Whom it logs in. NULL for a Node's invitation.
    person_id   uuid REFERENCES person,
    -- NULL if it was made with the database and the secret, by `harness server`.
    inviter_id  uuid REFERENCES person,
    expires_at  timestamptz NOT NULL,
    used_by     bytea REFERENCES credential,
    CHECK (num_nonnulls(person_id, inviter_id) > 0)
);

CREATE TABLE agent_session (
    id                uuid PRIMARY KEY,
    agent_id          uuid NOT NULL UNIQUE REFERENCES agent,
    node_id           uuid NOT NULL REFERENCES node,
    team_id           uuid NOT NULL,
    member_id         uuid NOT NULL,
    provider          text NOT NULL,
    model             text,
    driver            text NOT NULL,
    permission        permission NOT NULL,
    generation        bigint NOT NULL DEFAULT 0,
    -- The daemon that opened this generation. A later daemon fences it.
    node_generation   bigint NOT NULL DEFAULT 0,
    capability_hash   bytea,
    native_session_id text,
    -- A turn has ended normally in the native session, so the provider has it on disk.
    native_confirmed  boolean NOT NULL DEFAULT false,
    -- False at first and after a crash: the next turn opens with the briefing.
    briefed           boolean NOT NULL DEFAULT false,
    -- The Work that the native session was last used for, and whether it is to be dropped when its turn ends.
    last_work_id      uuid,
    reset_due         boolean NOT NULL DEFAULT false,
    -- Each of these holds its turns back. The last is a turn that a crash has left in doubt.
    stopped           boolean NOT NULL DEFAULT false,
    attached          boolean NOT NULL DEFAULT false,
    unsettled_turn_id uuid,
    -- After a restore: the deliveries that its Node has yet to look up in its journal.
    recall            uuid[] NOT NULL DEFAULT '{}',
    ended_at          timestamptz,
    FOREIGN KEY (team_id, member_id) REFERENCES membership
);
CREATE INDEX ON agent_session (node_id) WHERE ended_at IS NULL;
CREATE INDEX ON agent_session (team_id) WHERE ended_at IS NULL;
CREATE INDEX ON agent_session (capability_hash) WHERE capability_hash IS NOT NULL;

CREATE TABLE team_run (
    team_id         uuid REFERENCES team,
    id              uuid UNIQUE,
    number          bigint NOT NULL,
    objective       text NOT NULL,
    status          text NOT NULL CHECK (status IN ('running', 'paused', 'completed', 'cancelled')),
    pause_reason    text,
    -- The Team's seq when it ended. A run's events are those after its predecessor's end.
    ended_seq       bigint,
    -- Kept here so that counting reads neither finished nor open Work. The first is of the earlier runs.
    finished_before bigint NOT NULL DEFAULT 0,
    done_count      bigint NOT NULL DEFAULT 0,
    cancelled_count bigint NOT NULL DEFAULT 0,
    budget_turns        bigint,
    budget_tokens       bigint,
    budget_microdollars bigint,
    budget_warned       boolean NOT NULL DEFAULT false,
    created_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team_id, id),
    UNIQUE (team_id, number),
    CHECK ((status IN ('running', 'paused')) = (ended_seq IS NULL)),
    -- A run that ends while it is paused keeps the reason.
    CHECK (status <> 'paused' OR pause_reason IS NOT NULL),
    CHECK (status <> 'running' OR pause_reason IS NULL)
);
CREATE UNIQUE INDEX one_open_run_per_team ON team_run (team_id) WHERE ended_seq IS NULL;

CREATE TABLE member_run (
    team_id           uuid,
    run_id            uuid,
    member_id         uuid,
    id                uuid NOT NULL UNIQUE,
    status            text NOT NULL DEFAULT 'active' CHECK (status IN ('active', 'closed', 'retired')),
    turns             bigint NOT NULL DEFAULT 0,
    unpriced_turns    bigint NOT NULL DEFAULT 0,
    tokens            bigint NOT NULL DEFAULT 0,
    microdollars      bigint NOT NULL DEFAULT 0,
    -- The rest is its history, as the turn rules see it; `domain/turn/history.rs` says what each part means.
    last_outcome      text CHECK (last_outcome IN ('completed', 'interrupted', 'failed', 'lost')),
    last_ended_at     timestamptz,
    cleared           boolean NOT NULL DEFAULT true,
    owes_news         boolean NOT NULL DEFAULT false,
    wait              text,
    held_seq          bigint,
    continuations     bigint NOT NULL DEFAULT 0,
    continued_work_id uuid,
    continued_version bigint,
    failures          bigint NOT NULL DEFAULT 0,
    failure           text,
    failed_seq        bigint,
    fault             text,
    resets_in         float8,
    given_up          boolean NOT NULL DEFAULT false,
    PRIMARY KEY (team_id, run_id, member_id),
    FOREIGN KEY (team_id, run_id) REFERENCES team_run (team_id, id),
    FOREIGN KEY (team_id, member_id) REFERENCES membership,
    CHECK (num_nonnulls(failure, failed_seq) = CASE WHEN failures > 0 THEN 2 ELSE 0 END)
);

CREATE TABLE work (
    team_id             uuid,
    id                  uuid PRIMARY KEY,
    handle              bigint NOT NULL,
    run_id              uuid NOT NULL,
    version             bigint NOT NULL,
    -- The event that last changed it.
    seq                 bigint NOT NULL,
    status              work_status NOT NULL,
    owner_id            uuid,
    -- The WorkExecutionBinding: the session of the managed member that started it.
    session_id          uuid,
    -- All its dependencies are done. It is kept up to date while the Work is unfinished.
    ready               boolean NOT NULL,
    -- Its owner is a ci member, which can have any number in progress.
    by_runner           boolean NOT NULL DEFAULT false,
    reason              text NOT NULL DEFAULT '',
    result_summary      text NOT NULL DEFAULT '',
    candidate_revision  text,
    artifact_refs       text[] NOT NULL DEFAULT '{}',
    check_refs          text[] NOT NULL DEFAULT '{}',
    -- The submission's verdicts and stage; `domain/work/assessment.rs` says what each part means.
    assessment          jsonb,
    -- Whether it has jobs for the Node: `running` if they take the Node's own time, `watching` if GitHub's.
    node_task           text,
    title               text NOT NULL,
    context             text NOT NULL,
    completion_criteria text NOT NULL,
    priority            priority NOT NULL,
    claim_mode          text NOT NULL,
    eligible_roles      text[] NOT NULL,
    paths               text[] NOT NULL,
    gates               text[] NOT NULL,
    confined            boolean NOT NULL,
    pre_accepted_by     uuid,
    -- The delegation that it was made for, and the Work of an earlier Team that it is a copy of.
    request_id          uuid,
    source_id           uuid,
    parent_handle       bigint,
    creator_id          uuid NOT NULL,
    creator             text NOT NULL,
    -- The span that created it, if that was traced. Its turns and jobs join the same trace.
    trace               text,
    -- The members who have passed it over or let it go in this run, and are not offered it again.
    declined_by         uuid[] NOT NULL DEFAULT '{}',
    turns               bigint NOT NULL DEFAULT 0,
    unpriced_turns      bigint NOT NULL DEFAULT 0,
    tokens              bigint NOT NULL DEFAULT 0,
    microdollars        bigint NOT NULL DEFAULT 0,
    UNIQUE (team_id, handle),
    FOREIGN KEY (team_id, run_id) REFERENCES team_run (team_id, id),
    CHECK (owner_id IS NOT NULL OR status IN ('open', 'cancelled'))
);
CREATE UNIQUE INDEX one_work_in_progress_per_member ON work (team_id, owner_id)
    WHERE status = 'in_progress' AND NOT by_runner;
CREATE INDEX work_changes ON work (team_id, run_id, status, seq);
CREATE INDEX work_unfinished ON work (team_id, owner_id, status) WHERE status NOT IN ('done', 'cancelled');
CREATE INDEX work_to_offer ON work (team_id, eligible_roles, array_position('{urgent,high,normal,low}', priority::text), handle)
    WHERE status = 'open' AND owner_id IS NULL AND claim_mode = 'team_claim' AND ready;
CREATE INDEX work_for_the_node ON work (team_id, seq) WHERE node_task IS NOT NULL;

-- The log of the last verdict on each gate. The key is a hash, because an inline check's name can be long.
CREATE TABLE gate_log (
    team_id   uuid,
    work_id   uuid REFERENCES work,
    gate_hash bytea,
    log       text NOT NULL,
    saved_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team_id, work_id, gate_hash)
);
CREATE INDEX ON gate_log (saved_at);

-- A ci member's job on one Work. The row stays after a lease has expired, to count how many have.
CREATE TABLE lease (
    team_id    uuid,
    work_id    uuid REFERENCES work,
    member_id  uuid,
    -- All that the job's result depends on; `domain/work/lease.rs` says what.
    job        text NOT NULL,
    id         uuid NOT NULL,
    commit     text,
    -- NULL once its expiry has been counted.
    expires_at timestamptz,
    expiries   bigint NOT NULL,
    PRIMARY KEY (team_id, work_id, member_id)
);
CREATE INDEX ON lease (expires_at) WHERE expires_at IS NOT NULL;

-- A Team in a git project has a row from its first run. It is retired once the Node has tidied up after the Team.
-- `domain/integration.rs` says what each part means.
CREATE TABLE integration (
    team_id      uuid PRIMARY KEY REFERENCES team,
    node_id      uuid NOT NULL REFERENCES node,
    head         text,
    sync_seq     bigint,
    opening      boolean NOT NULL CHECK (NOT opening OR sync_seq IS NOT NULL),
    last_sync    text NOT NULL,
    sync_failed  boolean NOT NULL,
    sync_work_id uuid REFERENCES work DEFERRABLE INITIALLY DEFERRED,
    tip          text,
    base         text NOT NULL,
    behind       bigint NOT NULL,
    trouble      text,
    retired      boolean NOT NULL DEFAULT false
);
CREATE INDEX ON integration (node_id) WHERE NOT retired;

CREATE TABLE work_dependency (
    team_id       uuid,
    work_id       uuid REFERENCES work DEFERRABLE INITIALLY DEFERRED,
    depends_on_id uuid REFERENCES work DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (team_id, work_id, depends_on_id),
    CHECK (work_id <> depends_on_id)
);
CREATE INDEX ON work_dependency (team_id, depends_on_id);

CREATE TABLE turn (
    team_id       uuid,
    id            uuid,
    run_id        uuid NOT NULL,
    member_id     uuid NOT NULL,
    work_id       uuid REFERENCES work,
    work_handle   bigint,
    work_version  bigint,
    cause         text NOT NULL,
    -- Its Work is only on offer.
    offered       boolean NOT NULL,
    -- The Work that its spending goes to: the one that its member last took up.
    charged_id    uuid REFERENCES work,
    priced        boolean NOT NULL DEFAULT false,
    tokens        bigint NOT NULL DEFAULT 0,
    microdollars  bigint NOT NULL DEFAULT 0,
    action        text NOT NULL DEFAULT '',
    stalled       boolean NOT NULL DEFAULT false,
    -- It has been reported as stalled, which is done once.
    flagged       boolean NOT NULL DEFAULT false,
    -- The Messages that its provider is waiting for an answer to.
    question_ids  uuid[] NOT NULL DEFAULT '{}',
    delivery_ids  uuid[] NOT NULL,
    -- Emptied once it has arrived: the provider's session is the only transcript.
    prompt        text NOT NULL,
    interrupt     boolean NOT NULL DEFAULT false,
    started_at    timestamptz,
    outcome       text CHECK (outcome IN ('completed', 'interrupted', 'failed', 'lost')),
    PRIMARY KEY (team_id, id),
    FOREIGN KEY (team_id, run_id, member_id) REFERENCES member_run
);
CREATE UNIQUE INDEX one_open_turn_per_member ON turn (team_id, member_id) WHERE outcome IS NULL;

CREATE TABLE message (
    team_id           uuid NOT NULL,
    id                uuid PRIMARY KEY,
    seq               bigint NOT NULL,
    sender_id         uuid NOT NULL,
    sender            text NOT NULL,
    kind              text NOT NULL,
    body              text NOT NULL,
    work_id           uuid REFERENCES work,
    correlation_id    uuid NOT NULL,
    causation_id      uuid REFERENCES message,
    urgency           text NOT NULL,
    desired_response  text,
    response_required boolean NOT NULL,
    options           text[] NOT NULL,
    recommended       text,
    -- Set if it came by `post`. Its sender may then be in another Team, or in none.
    postmark          jsonb,
    created_at        timestamptz NOT NULL DEFAULT now(),
    UNIQUE (team_id, seq)
);
CREATE INDEX ON message (team_id, correlation_id, seq);


-- One recipient's copy of a change to its Work, of a Message or of an alert.
CREATE TABLE delivery (
    team_id     uuid,
    id          uuid,
    seq         bigint NOT NULL,
    member_id   uuid NOT NULL,
    class       text NOT NULL CHECK (class IN ('work', 'mail', 'alert')),
    kind        text NOT NULL,
    -- What ends it: its Work, its Message, or whatever its alert is about.
    topic       uuid NOT NULL,
    work_id     uuid REFERENCES work,
    sender_id   uuid,
    sender      text NOT NULL,
    -- Harness's own words, and the other party's. A Message's are in its own row.
    text        text NOT NULL,
    quote       text NOT NULL,
    urgency     text NOT NULL,
    wakes       text NOT NULL,
    -- Whether it is still outstanding once it is delivered.
    lasts       boolean NOT NULL,
    -- Whether its sender is waiting for an answer.
    awaited     boolean NOT NULL,
    -- The sender's Work that waits for that answer.
    holds_id    uuid,
    state       text NOT NULL DEFAULT 'queued'
                CHECK (state IN ('queued', 'delivered', 'acknowledged', 'expired', 'uncertain', 'failed')),
    proof       text CHECK (proof IN ('receipt', 'pull', 'operator')),
    chase       text NOT NULL DEFAULT 'none',
    created_at  timestamptz NOT NULL DEFAULT now(),
    -- When it was last queued, delivered or chased.
    touched_at  timestamptz NOT NULL DEFAULT now(),
    outstanding boolean NOT NULL GENERATED ALWAYS AS
                (state IN ('queued', 'uncertain') OR (lasts AND state = 'delivered')) STORED,
    PRIMARY KEY (team_id, id),
    FOREIGN KEY (team_id, member_id) REFERENCES membership,
    CHECK (state <> 'delivered' OR proof IS NOT NULL)
);
CREATE INDEX ON delivery (team_id, member_id, seq);
CREATE INDEX ON delivery (team_id, member_id, seq) WHERE outstanding;
CREATE INDEX ON delivery (team_id, topic) WHERE outstanding;
CREATE INDEX ON delivery (team_id, seq) WHERE outstanding AND class = 'alert';
CREATE INDEX ON delivery (team_id, topic) WHERE class = 'mail';
CREATE INDEX ON delivery (team_id, member_id) WHERE awaited;

CREATE TABLE control (
    team_id     uuid,
    id          uuid,
    member_id   uuid NOT NULL,
    kind        text NOT NULL,
    -- The turn that it is for. It cannot outlast that.
    turn_id     uuid,
    -- What the provider is to be given. Emptied when the control ends.
    text        text NOT NULL,
    -- For an answer: the question, and the copy of the reply that it delivers.
    question_id uuid,
    delivery_id uuid,
    state       text NOT NULL CHECK (state IN ('pending', 'applied', 'not_applied', 'recovery_required')),
    detail      text NOT NULL DEFAULT '',
    PRIMARY KEY (team_id, id),
    FOREIGN KEY (team_id, member_id) REFERENCES membership
);
CREATE INDEX ON control (team_id, member_id) WHERE state IN ('pending', 'recovery_required');

-- `record` is all of it, as `domain/request.rs` has it. The other columns are for finding it.
CREATE TABLE request (
    id          uuid PRIMARY KEY,
    status      text NOT NULL
                CHECK (status IN ('requested', 'accepted', 'in_progress', 'blocked', 'completed', 'declined', 'cancelled')),
    record      jsonb NOT NULL
);

-- Its parties, and their Teams.
CREATE TABLE request_party (
    party_id   uuid,
    request_id uuid REFERENCES request,
    is_open    boolean NOT NULL,
    PRIMARY KEY (party_id, request_id)
);
CREATE INDEX ON request_party (party_id, request_id) WHERE is_open;
CREATE INDEX ON request_party (request_id);

-- A managed member that gets no continuation until a Request has its response: on one Work, or on any.
CREATE TABLE linked_wait (
    team_id    uuid,
    request_id uuid,
    member_id  uuid,
    work_id    uuid,
    reason     text NOT NULL,
    PRIMARY KEY (team_id, request_id, member_id)
);

CREATE TABLE delegation_leave (
    team_id  uuid REFERENCES team,
    other_id uuid REFERENCES team,
    PRIMARY KEY (team_id, other_id),
    CHECK (team_id <> other_id)
);

-- Mail on its way into a Team, which takes it in under its own lock; or waiting for a person outside any.
CREATE TABLE post (
    number     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    team_id    uuid,
    person_id  uuid REFERENCES person,
    record     jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    read_at    timestamptz,
    CHECK (num_nonnulls(team_id, person_id) = 1)
);
CREATE INDEX ON post (team_id, number) WHERE team_id IS NOT NULL;
CREATE INDEX ON post (person_id, number) WHERE person_id IS NOT NULL AND read_at IS NULL;
CREATE INDEX ON post (person_id, number) WHERE read_at IS NOT NULL;

CREATE TABLE notifier (
    id         uuid PRIMARY KEY,
    person_id  uuid NOT NULL REFERENCES person,
    url        text,
    node_id    uuid REFERENCES node,
    last_error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    CHECK (num_nonnulls(url, node_id) = 1)
);
CREATE INDEX ON notifier (person_id);

-- A row goes once it has got through.
CREATE TABLE notification (
    number      bigint GENERATED ALWAYS AS IDENTITY,
    id          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    notifier_id uuid NOT NULL,
    text        text NOT NULL,
    tries       bigint NOT NULL DEFAULT 0,
    -- When it may next be tried. NULL once its tries are used up.
    due_at      timestamptz DEFAULT now()
);
CREATE INDEX ON notification (notifier_id, number);
CREATE INDEX ON notification (due_at) WHERE due_at IS NOT NULL;

-- `lesson` never changes.
CREATE TABLE insight (
    id         uuid PRIMARY KEY,
    status     text NOT NULL CHECK (status IN ('current', 'proposed', 'superseded', 'rejected')),
    version    bigint NOT NULL,
    lesson     jsonb NOT NULL,
    supersedes uuid REFERENCES insight,
    decided_by text,
    words      tsvector NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    CHECK (status NOT IN ('proposed', 'rejected') OR supersedes IS NOT NULL)
);
CREATE UNIQUE INDEX one_accepted_correction ON insight (supersedes) WHERE status IN ('current', 'superseded');
CREATE INDEX ON insight (supersedes);
CREATE INDEX ON insight (status, id);
CREATE INDEX ON insight USING gin (words);

-- `record` is what `domain/succession.rs` has of it.
CREATE TABLE succession (
    team_id        uuid PRIMARY KEY REFERENCES team,
    predecessor_id uuid NOT NULL UNIQUE REFERENCES team,
    record         jsonb NOT NULL
);

-- How a call on one replica asks something of a Node on another. A row lasts as long as its call, and is kept out of
-- the write-ahead log, so what passes through it reaches no backup or standby.
CREATE UNLOGGED TABLE errand (
    team_id    uuid,
    id         uuid,
    request    bytea NOT NULL,
    answer     bytea,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (team_id, id)
);

-- Every command appends to the next two tables, so they do without foreign keys.
CREATE TABLE event (
    team_id     uuid,
    seq         bigint,
    kind        text NOT NULL,
    actor       text NOT NULL,
    work_id     uuid,
    work_handle bigint,
    version     bigint,
    detail      text NOT NULL,
    at          timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team_id, seq)
);
CREATE INDEX ON event (team_id, work_id, seq) WHERE work_id IS NOT NULL;

CREATE TABLE receipt (
    -- The nil UUID for a command that belongs to no Team.
    team_id      uuid,
    caller_id    uuid,
    key          text COLLATE "C",
    object_id    uuid,
    payload_hash bytea NOT NULL,
    reply        bytea NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team_id, caller_id, key, object_id)
);
CREATE INDEX ON receipt USING brin (created_at);

-- What every member is told; and the person who has accepted in advance, for the latest run, all Work that passes a check.
ALTER TABLE team ADD COLUMN instructions text NOT NULL DEFAULT '', ADD COLUMN run_accepted_by uuid;

ALTER TABLE team_run ADD COLUMN unattended boolean NOT NULL DEFAULT false,
                     -- No new Work starts after this.
                     ADD COLUMN until timestamptz,
                     -- The Host's closing report.
                     ADD COLUMN summary text NOT NULL DEFAULT '';

ALTER TABLE work ADD COLUMN plan_first boolean NOT NULL DEFAULT false,
                 -- A run's acceptance in advance does not cover it.
                 ADD COLUMN needs_acceptance boolean NOT NULL DEFAULT false,
                 ADD COLUMN earlier_summaries text[] NOT NULL DEFAULT '{}';
CREATE INDEX work_proposed ON work (team_id, handle) WHERE claim_mode = 'proposal' AND status = 'open';

-- Why its last turn did not finish its Work, as its next prompt says it.
ALTER TABLE member_run ADD COLUMN missing text;

-- The version of its Work that the member has seen, if its own acts have raised that since the prompt.
ALTER TABLE turn ADD COLUMN seen_version bigint;

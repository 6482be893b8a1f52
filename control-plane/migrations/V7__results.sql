-- `reverts` has the Work that it takes out again, and `reverted_by` the handle of the one that has taken it out.
ALTER TABLE work ADD COLUMN reverts jsonb,
                 ADD COLUMN reverted_by bigint,
                 -- When a turn was first spent on it.
                 ADD COLUMN began_at timestamptz,
                 -- It has landed with new tests, which its Node has yet to run without its code; and what came of that.
                 ADD COLUMN tests_untried boolean NOT NULL DEFAULT false,
                 ADD COLUMN tests_fail_alone boolean;
CREATE INDEX work_finished ON work (team_id, seq) WHERE status IN ('done', 'cancelled');
CREATE INDEX work_to_try ON work (team_id, seq) WHERE tests_untried;
CREATE INDEX work_copies ON work (team_id, source_id) WHERE source_id IS NOT NULL;

-- `domain/integration.rs` says what each means.
ALTER TABLE integration ADD COLUMN base_commit text NOT NULL DEFAULT '',
                        ADD COLUMN remote_ahead bigint NOT NULL DEFAULT 0,
                        ADD COLUMN checks text[] NOT NULL DEFAULT '{}',
                        ADD COLUMN taken jsonb NOT NULL DEFAULT '{}';

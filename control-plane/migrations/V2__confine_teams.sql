-- A Team's ceiling is what its later members get, and the checks on people's commits. `full_access` was the default, so
-- a Team that has it may never have chosen it. Its sessions keep theirs.
-- The new `roster_id` has replicas that are already serving read the Team again.
UPDATE team SET permission = 'workspace_write', roster_id = gen_random_uuid() WHERE permission = 'full_access';

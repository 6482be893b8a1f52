-- One statement and one commit: count the event, change the Work, log it, and keep a receipt.
\set team random(1, :teams)
\set work random(1, :works)
WITH counted AS (UPDATE team SET seq = seq + 1 WHERE id = :team RETURNING seq),
     changed AS (UPDATE work SET version = version + 1, seq = (SELECT seq FROM counted)
                 WHERE team_id = :team AND id = :work),
     logged AS (INSERT INTO event SELECT :team, seq, repeat('e', 200) FROM counted)
INSERT INTO receipt VALUES (:team, gen_random_uuid(), repeat('r', 200));

-- Every transaction that writes anything of a Team raises it, also one that has no event.
ALTER TABLE team ADD COLUMN revision bigint NOT NULL DEFAULT 0;

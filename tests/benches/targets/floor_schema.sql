CREATE TABLE team (id int PRIMARY KEY, seq bigint NOT NULL);
CREATE TABLE work (
    team_id int,
    id      int,
    version bigint NOT NULL,
    seq     bigint NOT NULL,
    title   text NOT NULL,
    PRIMARY KEY (team_id, id)
);
CREATE INDEX ON work (team_id, seq);
CREATE TABLE event (team_id int, seq bigint, body text NOT NULL, PRIMARY KEY (team_id, seq));
CREATE TABLE receipt (team_id int, key uuid, response text NOT NULL, PRIMARY KEY (team_id, key));

INSERT INTO team SELECT generate_series(1, :teams), 0;
INSERT INTO work SELECT team.id, number, 1, 0, repeat('t', 60) FROM team, generate_series(1, :works) number;
ANALYZE;

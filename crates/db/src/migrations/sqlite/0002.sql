-- The sums of `secret_changes`. A day has a row for each transaction that was adding at once.
CREATE TABLE secret_totals (
    day INTEGER NOT NULL,
    id TEXT NOT NULL,
    change INTEGER NOT NULL,
    PRIMARY KEY (day, id)
) STRICT;
INSERT INTO secret_totals SELECT day, '', sum(change) FROM secret_changes GROUP BY day;
DROP INDEX secret_changes_by_day;

CREATE INDEX alerts_open_by_path ON alerts (path) WHERE acked_at IS NULL;

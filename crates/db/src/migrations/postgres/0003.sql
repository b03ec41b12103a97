-- When a server last looked at its clock, and the stretches of clock time that none saw pass.
ALTER TABLE store ADD COLUMN clock_seen_at BIGINT;
UPDATE store SET clock_seen_at = (SELECT time FROM audit_events ORDER BY seq DESC LIMIT 1);
CREATE TABLE clock_gaps (
    starts_at BIGINT PRIMARY KEY,
    ends_at BIGINT NOT NULL
);

-- Retention announces these again, with the time from which their delay counts.
DELETE FROM removals;
ALTER TABLE removals ADD COLUMN announced_at BIGINT NOT NULL DEFAULT 0;

-- `scheduled_at` is when `run_at` was set. `deaths` counts the attempts in a row that never ended.
ALTER TABLE jobs ADD COLUMN scheduled_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN deaths BIGINT NOT NULL DEFAULT 0;

-- Calls of `secrets find` that found nothing, or have not ended, with how many values each tried.
CREATE TABLE guesses (
    id TEXT COLLATE "C" PRIMARY KEY,
    principal TEXT COLLATE "C" NOT NULL,
    made_at BIGINT NOT NULL,
    count BIGINT NOT NULL
);
CREATE INDEX guesses_by_principal ON guesses (principal, made_at);

-- `parent` is the hash of the credential that this one was made with, and ends with.
ALTER TABLE credentials ADD COLUMN parent TEXT COLLATE "C";
ALTER TABLE runs ADD COLUMN parent TEXT COLLATE "C";
ALTER TABLE runs ADD COLUMN session_ends_at BIGINT;
UPDATE runs SET session_ends_at = lock_by WHERE issuer IS NOT NULL;

-- Fingerprints of values that are masked on a path, though no scan calls them secrets.
CREATE TABLE marked_values (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    fingerprint TEXT COLLATE "C" NOT NULL,
    needle BYTEA NOT NULL,
    PRIMARY KEY (path, fingerprint)
);

-- The outputs that have been sensitive or held a hidden value, by their names' fingerprints.
CREATE TABLE hidden_outputs (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (path, fingerprint)
);

-- The versions from this one on are to be scanned again, for the values that masking must know.
ALTER TABLE states ADD COLUMN rescan_from BIGINT;
UPDATE states SET rescan_from = first_version WHERE head IS NOT NULL;
INSERT INTO jobs (kind, subject, run_at, attempts)
    SELECT 'scan', path, 0, 0 FROM states WHERE head IS NOT NULL ON CONFLICT DO NOTHING;

-- Whether what was scanned before a secret became known has been searched for it.
ALTER TABLE secrets ADD COLUMN looked_back BOOLEAN NOT NULL DEFAULT FALSE;
INSERT INTO jobs (kind, subject, run_at, attempts)
    SELECT DISTINCT 'look-back', path, 0, 0 FROM secrets;

CREATE INDEX runs_by_plan ON runs (plan_id);

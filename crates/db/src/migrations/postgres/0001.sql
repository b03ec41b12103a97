-- Times are microseconds since 1970. Paths and names sort by byte, as in SQLite.

CREATE TABLE store (
    id TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    restored_at BIGINT
);

-- Each wrapped by a root key. There is more than one only during a rotation.
CREATE TABLE store_keys (
    number BIGINT PRIMARY KEY,
    root_key TEXT NOT NULL,
    wrapped_key BYTEA NOT NULL,
    -- Null until every replica can open it.
    activated_at BIGINT
);

-- By the number of the store key that each moves to.
CREATE TABLE rotations (
    number BIGINT PRIMARY KEY,
    progress TEXT NOT NULL
);

CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    -- The newest store key that it can open.
    store_key BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);

CREATE TABLE server_keys (
    purpose TEXT PRIMARY KEY,
    store_key BIGINT NOT NULL REFERENCES store_keys,
    wrapped_key BYTEA NOT NULL
);

CREATE TABLE states (
    path TEXT COLLATE "C" PRIMARY KEY,
    store_key BIGINT NOT NULL REFERENCES store_keys,
    wrapped_key BYTEA NOT NULL,
    head BIGINT,
    -- Retention has removed those before it.
    first_version BIGINT NOT NULL DEFAULT 1,
    -- The highest serial that any version has had.
    top_serial BIGINT,
    -- What its scans have found, for lists.
    live_secrets BIGINT NOT NULL DEFAULT 0,
    has_findings BOOLEAN NOT NULL DEFAULT FALSE,
    has_unscanned BOOLEAN NOT NULL DEFAULT FALSE,
    created_at BIGINT NOT NULL,
    deleted_at BIGINT
);
CREATE INDEX states_by_store_key ON states (store_key);
CREATE INDEX states_with_findings ON states (path) WHERE has_findings;

CREATE TABLE versions (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    version BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    lineage TEXT NOT NULL,
    size BIGINT NOT NULL,
    resources BIGINT,
    encrypted BOOLEAN NOT NULL,
    client_version TEXT,
    origin TEXT NOT NULL,
    origin_number BIGINT,
    operation TEXT,
    reason TEXT,
    author TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    authored_at BIGINT NOT NULL,
    stored_at BIGINT NOT NULL,
    purged_at BIGINT,
    digest TEXT NOT NULL,
    content_id TEXT NOT NULL,
    wrapped_key BYTEA NOT NULL,
    PRIMARY KEY (path, version)
);

CREATE TABLE quarantine (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    id BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    lineage TEXT NOT NULL,
    size BIGINT NOT NULL,
    resources BIGINT,
    encrypted BOOLEAN NOT NULL,
    cause TEXT NOT NULL,
    message TEXT NOT NULL,
    lock_id TEXT,
    run_id TEXT,
    base_version BIGINT,
    author TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    status TEXT NOT NULL,
    resolved_by TEXT,
    resolved_at BIGINT,
    version BIGINT,
    digest TEXT NOT NULL,
    -- Both are null once the write is accepted or discarded.
    content_id TEXT,
    wrapped_key BYTEA,
    PRIMARY KEY (path, id)
);
CREATE INDEX quarantine_pending ON quarantine (path, id) WHERE status = 'pending';

-- Apart from keys and metadata, so that changing those never rewrites content.
CREATE TABLE chunks (
    content_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (content_id, number)
);
-- Ciphertext does not compress.
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;

-- Ended locks stay, so that their ids never lock again.
CREATE TABLE locks (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    id TEXT NOT NULL,
    holder TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    -- The SHA-256 of the secret that took it, which may finish its work after it expires.
    credential TEXT NOT NULL,
    break_glass TEXT,
    source TEXT,
    session TEXT,
    who TEXT NOT NULL,
    operation TEXT NOT NULL,
    client_version TEXT NOT NULL,
    acquired_at BIGINT NOT NULL,
    heartbeat_at BIGINT,
    written_at BIGINT,
    ended_at BIGINT,
    -- Null when the holder released it.
    broken_by TEXT,
    PRIMARY KEY (path, id)
);
CREATE UNIQUE INDEX locks_held ON locks (path) WHERE ended_at IS NULL;
CREATE INDEX locks_by_credential ON locks (credential, ended_at);
CREATE INDEX locks_by_break_glass ON locks (break_glass) WHERE break_glass IS NOT NULL;

CREATE TABLE holds (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    placed_by TEXT NOT NULL,
    placed_at BIGINT NOT NULL,
    PRIMARY KEY (path, kind)
);

CREATE TABLE plans (
    id TEXT COLLATE "C" PRIMARY KEY,
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    number BIGINT NOT NULL,
    status TEXT NOT NULL,
    note TEXT,
    base_version BIGINT NOT NULL,
    -- False when the path had no state, or a deleted one.
    has_base BOOLEAN NOT NULL,
    is_edit BOOLEAN NOT NULL,
    -- An output that it read has changed.
    outdated BOOLEAN NOT NULL DEFAULT FALSE,
    planner TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    essence TEXT NOT NULL,
    size BIGINT NOT NULL,
    digest TEXT NOT NULL,
    -- These two and `details` are null once the plan can no longer be applied.
    content_id TEXT,
    wrapped_key BYTEA,
    -- Sealed: hash, client and providers; the review without values; the review with them.
    facts BYTEA NOT NULL,
    outline BYTEA NOT NULL,
    details BYTEA,
    UNIQUE (path, number)
);
CREATE INDEX plans_stored ON plans (path) WHERE content_id IS NOT NULL;
CREATE INDEX plans_by_time ON plans (created_at, id);
CREATE INDEX plans_open ON plans (created_at, id) WHERE status = 'pending';

-- The paths whose outputs a plan has read, each with the last version known to give those values.
CREATE TABLE plan_reads (
    plan_id TEXT COLLATE "C" NOT NULL REFERENCES plans,
    upstream TEXT COLLATE "C" NOT NULL,
    whole BOOLEAN NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (plan_id, upstream)
);
CREATE INDEX plan_reads_by_upstream ON plan_reads (upstream);

CREATE TABLE approvals (
    plan_id TEXT COLLATE "C" NOT NULL REFERENCES plans,
    approver TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    rejected BOOLEAN NOT NULL,
    comment TEXT,
    delegated BOOLEAN NOT NULL,
    automatic BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_by TEXT,
    PRIMARY KEY (plan_id, principal, created_at)
);

-- A row begins as a credential, and is a run from `started_at`.
CREATE TABLE runs (
    id TEXT COLLATE "C" PRIMARY KEY,
    plan_id TEXT COLLATE "C" NOT NULL REFERENCES plans,
    path TEXT COLLATE "C" NOT NULL,
    credential TEXT NOT NULL UNIQUE,
    applier TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    -- Both are null when a token redeemed the approval.
    issuer TEXT,
    claims TEXT,
    created_at BIGINT NOT NULL,
    lock_by BIGINT NOT NULL,
    lock_id TEXT,
    started_at BIGINT,
    ended_at BIGINT,
    base_version BIGINT NOT NULL,
    last_version BIGINT,
    verdict TEXT,
    exit_code BIGINT,
    froze BOOLEAN NOT NULL,
    -- Sealed.
    report BYTEA
);
CREATE INDEX runs_by_path ON runs (path, started_at);
CREATE INDEX runs_incomplete ON runs (ended_at) WHERE verdict = 'incomplete';
CREATE INDEX runs_by_time ON runs (started_at, id);

CREATE TABLE drift (
    path TEXT COLLATE "C" PRIMARY KEY,
    result TEXT NOT NULL,
    outside BIGINT NOT NULL,
    unapplied BIGINT NOT NULL,
    checked_by TEXT NOT NULL,
    checked_at BIGINT NOT NULL
);
CREATE INDEX drift_found ON drift (path) WHERE result <> 'clean';

-- The paths that a stack reads, by its state and by its latest plan.
CREATE TABLE links (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    upstream TEXT COLLATE "C" NOT NULL,
    seen_in TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (path, upstream, seen_in)
);

-- By how many a path's live secrets changed on a day, counted from 1970.
CREATE TABLE secret_changes (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    day BIGINT NOT NULL,
    change BIGINT NOT NULL,
    PRIMARY KEY (path, day)
);
CREATE INDEX secret_changes_by_day ON secret_changes (day, change);

-- Each secret that a path has held, by its keyed fingerprint.
CREATE TABLE secrets (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    fingerprint TEXT NOT NULL,
    -- Sealed: its length and a keyed tag of its start, with which text is searched for it.
    needle BYTEA NOT NULL,
    -- When the latest purge of it began.
    purged_at BIGINT,
    PRIMARY KEY (path, fingerprint)
);
CREATE INDEX secrets_by_fingerprint ON secrets (fingerprint);

-- What was found in a version or a quarantined write. The report is sealed.
CREATE TABLE scans (
    path TEXT COLLATE "C" NOT NULL REFERENCES states,
    shelf TEXT NOT NULL,
    number BIGINT NOT NULL,
    complete BOOLEAN NOT NULL,
    report BYTEA NOT NULL,
    PRIMARY KEY (path, shelf, number)
);

-- Purges that have begun and not finished.
CREATE TABLE purges (
    path TEXT COLLATE "C" PRIMARY KEY REFERENCES states,
    started_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    principal TEXT COLLATE "C" PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    grants TEXT NOT NULL,
    networks TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);
CREATE UNIQUE INDEX tokens_name ON tokens (name) WHERE revoked_at IS NULL;

-- Logins, sessions and run credentials: an issuer's verified claims, under a secret of our own.
-- With an empty issuer it stands for the token that is its principal.
CREATE TABLE credentials (
    hash TEXT PRIMARY KEY,
    principal TEXT NOT NULL,
    purpose TEXT NOT NULL,
    issuer TEXT NOT NULL,
    claims TEXT NOT NULL,
    -- Names the issuer's token, where that may be exchanged only once.
    token_id TEXT UNIQUE,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    renewable_until BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX credentials_by_principal ON credentials (principal);

CREATE TABLE revocations (
    principal TEXT PRIMARY KEY,
    revoked_at BIGINT NOT NULL
);

-- The public keys last fetched, for a start while their issuer is down.
CREATE TABLE issuer_keys (
    url TEXT PRIMARY KEY,
    keys TEXT NOT NULL
);

CREATE TABLE break_glass (
    id TEXT PRIMARY KEY,
    path TEXT COLLATE "C" NOT NULL,
    holder TEXT NOT NULL,
    principal TEXT NOT NULL,
    reason TEXT NOT NULL,
    upstreams TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    -- Its end is in the audit log.
    closed BOOLEAN NOT NULL
);
CREATE INDEX break_glass_by_principal ON break_glass (principal, expires_at);
CREATE INDEX break_glass_by_path ON break_glass (path, expires_at);

CREATE TABLE policies (
    number BIGINT PRIMARY KEY,
    document TEXT NOT NULL,
    installed_at BIGINT NOT NULL
);

CREATE TABLE jobs (
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- While a server works on the job, the end of its lease.
    run_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    last_error TEXT,
    PRIMARY KEY (kind, subject)
);
CREATE INDEX jobs_due ON jobs (run_at);

-- `body` is what the chain covers. The columns before it repeat parts of it, for searching.
CREATE TABLE audit_events (
    seq BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    action TEXT NOT NULL,
    outcome TEXT NOT NULL,
    actor TEXT NOT NULL,
    principal TEXT NOT NULL,
    session TEXT,
    path TEXT COLLATE "C",
    version BIGINT,
    digest TEXT,
    body TEXT NOT NULL,
    hash TEXT NOT NULL
);
CREATE INDEX audit_by_path ON audit_events (path, seq);
CREATE INDEX audit_by_actor ON audit_events (actor, seq);
CREATE INDEX audit_by_time ON audit_events (time, seq);
-- The common actions and outcome are found by reading the log from its end.
CREATE INDEX audit_by_action ON audit_events (action, seq)
    WHERE action NOT IN ('state.read', 'state.write', 'lock.acquire', 'lock.release');
CREATE INDEX audit_by_outcome ON audit_events (outcome, seq) WHERE outcome <> 'ok';
CREATE INDEX audit_versions ON audit_events (path, version) WHERE digest IS NOT NULL;
CREATE INDEX audit_denials ON audit_events (principal, time) WHERE outcome = 'denied';
CREATE INDEX audit_refusals ON audit_events (session, seq) WHERE outcome <> 'ok';

CREATE TABLE audit_head (
    seq BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_head VALUES (0, '0000000000000000000000000000000000000000000000000000000000000000');

CREATE TABLE audit_checkpoints (
    seq BIGINT PRIMARY KEY,
    hash TEXT NOT NULL,
    time BIGINT NOT NULL,
    signature TEXT NOT NULL
);

CREATE TABLE backups (
    id TEXT PRIMARY KEY,
    root_keys TEXT NOT NULL,
    audit_seq BIGINT NOT NULL,
    made_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- Null until the archive is known to be stored whole.
    location TEXT,
    size BIGINT,
    -- The server put it there, and may remove it.
    managed BOOLEAN NOT NULL DEFAULT FALSE,
    verified_by TEXT,
    verified_at BIGINT,
    failed_rehearsal BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX backups_by_time ON backups (created_at, id);

-- How far each follower of the audit log or of the alerts has come.
CREATE TABLE cursors (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    -- The end of the batch under way, so that a retry sends the same one.
    batch_end BIGINT,
    batch_time BIGINT
);

CREATE TABLE alerts (
    id BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    path TEXT COLLATE "C",
    -- Alerts of one kind and topic are repeats.
    topic TEXT NOT NULL,
    message TEXT NOT NULL,
    actor TEXT,
    event BIGINT,
    raised_at BIGINT NOT NULL,
    acked_by TEXT,
    acked_at BIGINT,
    comment TEXT
);
CREATE INDEX alerts_by_topic ON alerts (kind, topic, raised_at);
CREATE INDEX alerts_open ON alerts (id) WHERE acked_at IS NULL;

-- Who is known to read each path. A time is 0 for never.
CREATE TABLE readers (
    reader TEXT NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    read_at BIGINT NOT NULL,
    -- When it last locked the path or planned on it.
    worked_at BIGINT NOT NULL,
    PRIMARY KEY (reader, path)
);
CREATE INDEX readers_by_time ON readers (reader, read_at);

CREATE TABLE reader_networks (
    reader TEXT NOT NULL,
    network TEXT NOT NULL,
    PRIMARY KEY (reader, network)
);

-- Versions of protected paths that retention will remove, unless that is undone first.
CREATE TABLE removals (
    path TEXT COLLATE "C" PRIMARY KEY REFERENCES states,
    through BIGINT NOT NULL,
    due_at BIGINT NOT NULL
);

-- Where each path was imported from, and the last version that came.
CREATE TABLE imports (
    path TEXT COLLATE "C" PRIMARY KEY REFERENCES states,
    source TEXT NOT NULL,
    mark TEXT,
    authored_at BIGINT,
    version BIGINT NOT NULL,
    -- It came as the last of a state that is deleted there.
    was_deleted BOOLEAN NOT NULL,
    left_out BIGINT NOT NULL
);

CREATE TABLE workspaces (
    path TEXT COLLATE "C" PRIMARY KEY REFERENCES states,
    tags TEXT NOT NULL,
    project TEXT
);

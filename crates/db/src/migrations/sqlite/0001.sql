-- Times are microseconds since 1970.

CREATE TABLE store (
    id TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    restored_at INTEGER
) STRICT;

-- Each wrapped by a root key. There is more than one only during a rotation.
CREATE TABLE store_keys (
    number INTEGER PRIMARY KEY,
    root_key TEXT NOT NULL,
    wrapped_key BLOB NOT NULL,
    -- Null until every replica can open it.
    activated_at INTEGER
) STRICT;

-- By the number of the store key that each moves to.
CREATE TABLE rotations (
    number INTEGER PRIMARY KEY,
    progress TEXT NOT NULL
) STRICT;

CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    -- The newest store key that it can open.
    store_key INTEGER NOT NULL,
    seen_at INTEGER NOT NULL
) STRICT;

CREATE TABLE server_keys (
    purpose TEXT PRIMARY KEY,
    store_key INTEGER NOT NULL REFERENCES store_keys,
    wrapped_key BLOB NOT NULL
) STRICT;

CREATE TABLE states (
    path TEXT PRIMARY KEY,
    store_key INTEGER NOT NULL REFERENCES store_keys,
    wrapped_key BLOB NOT NULL,
    head INTEGER,
    -- Retention has removed those before it.
    first_version INTEGER NOT NULL DEFAULT 1,
    -- The highest serial that any version has had.
    top_serial INTEGER,
    -- What its scans have found, for lists.
    live_secrets INTEGER NOT NULL DEFAULT 0,
    has_findings INTEGER NOT NULL DEFAULT FALSE,
    has_unscanned INTEGER NOT NULL DEFAULT FALSE,
    created_at INTEGER NOT NULL,
    deleted_at INTEGER
) STRICT;
CREATE INDEX states_by_store_key ON states (store_key);
CREATE INDEX states_with_findings ON states (path) WHERE has_findings;

CREATE TABLE versions (
    path TEXT NOT NULL REFERENCES states,
    version INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    lineage TEXT NOT NULL,
    size INTEGER NOT NULL,
    resources INTEGER,
    encrypted INTEGER NOT NULL,
    client_version TEXT,
    origin TEXT NOT NULL,
    origin_number INTEGER,
    operation TEXT,
    reason TEXT,
    author TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    authored_at INTEGER NOT NULL,
    stored_at INTEGER NOT NULL,
    purged_at INTEGER,
    digest TEXT NOT NULL,
    content_id TEXT NOT NULL,
    wrapped_key BLOB NOT NULL,
    PRIMARY KEY (path, version)
) STRICT;

CREATE TABLE quarantine (
    path TEXT NOT NULL REFERENCES states,
    id INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    lineage TEXT NOT NULL,
    size INTEGER NOT NULL,
    resources INTEGER,
    encrypted INTEGER NOT NULL,
    cause TEXT NOT NULL,
    message TEXT NOT NULL,
    lock_id TEXT,
    run_id TEXT,
    base_version INTEGER,
    author TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    status TEXT NOT NULL,
    resolved_by TEXT,
    resolved_at INTEGER,
    version INTEGER,
    digest TEXT NOT NULL,
    -- Both are null once the write is accepted or discarded.
    content_id TEXT,
    wrapped_key BLOB,
    PRIMARY KEY (path, id)
) STRICT;
CREATE INDEX quarantine_pending ON quarantine (path, id) WHERE status = 'pending';

-- Apart from keys and metadata, so that changing those never rewrites content.
CREATE TABLE chunks (
    content_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (content_id, number)
) STRICT;

-- Ended locks stay, so that their ids never lock again.
CREATE TABLE locks (
    path TEXT NOT NULL REFERENCES states,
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
    acquired_at INTEGER NOT NULL,
    heartbeat_at INTEGER,
    written_at INTEGER,
    ended_at INTEGER,
    -- Null when the holder released it.
    broken_by TEXT,
    PRIMARY KEY (path, id)
) STRICT;
CREATE UNIQUE INDEX locks_held ON locks (path) WHERE ended_at IS NULL;
CREATE INDEX locks_by_credential ON locks (credential, ended_at);
CREATE INDEX locks_by_break_glass ON locks (break_glass) WHERE break_glass IS NOT NULL;

CREATE TABLE holds (
    path TEXT NOT NULL REFERENCES states,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    placed_by TEXT NOT NULL,
    placed_at INTEGER NOT NULL,
    PRIMARY KEY (path, kind)
) STRICT;

CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL REFERENCES states,
    number INTEGER NOT NULL,
    status TEXT NOT NULL,
    note TEXT,
    base_version INTEGER NOT NULL,
    -- False when the path had no state, or a deleted one.
    has_base INTEGER NOT NULL,
    is_edit INTEGER NOT NULL,
    -- An output that it read has changed.
    outdated INTEGER NOT NULL DEFAULT FALSE,
    planner TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    essence TEXT NOT NULL,
    size INTEGER NOT NULL,
    digest TEXT NOT NULL,
    -- These two and `details` are null once the plan can no longer be applied.
    content_id TEXT,
    wrapped_key BLOB,
    -- Sealed: hash, client and providers; the review without values; the review with them.
    facts BLOB NOT NULL,
    outline BLOB NOT NULL,
    details BLOB,
    UNIQUE (path, number)
) STRICT;
CREATE INDEX plans_stored ON plans (path) WHERE content_id IS NOT NULL;
CREATE INDEX plans_by_time ON plans (created_at, id);
CREATE INDEX plans_open ON plans (created_at, id) WHERE status = 'pending';

-- The paths whose outputs a plan has read, each with the last version known to give those values.
CREATE TABLE plan_reads (
    plan_id TEXT NOT NULL REFERENCES plans,
    upstream TEXT NOT NULL,
    whole INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (plan_id, upstream)
) STRICT;
CREATE INDEX plan_reads_by_upstream ON plan_reads (upstream);

CREATE TABLE approvals (
    plan_id TEXT NOT NULL REFERENCES plans,
    approver TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    rejected INTEGER NOT NULL,
    comment TEXT,
    delegated INTEGER NOT NULL,
    automatic INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    used_by TEXT,
    PRIMARY KEY (plan_id, principal, created_at)
) STRICT;

-- A row begins as a credential, and is a run from `started_at`.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    plan_id TEXT NOT NULL REFERENCES plans,
    path TEXT NOT NULL,
    credential TEXT NOT NULL UNIQUE,
    applier TEXT NOT NULL,
    principal TEXT NOT NULL,
    provenance TEXT NOT NULL,
    -- Both are null when a token redeemed the approval.
    issuer TEXT,
    claims TEXT,
    created_at INTEGER NOT NULL,
    lock_by INTEGER NOT NULL,
    lock_id TEXT,
    started_at INTEGER,
    ended_at INTEGER,
    base_version INTEGER NOT NULL,
    last_version INTEGER,
    verdict TEXT,
    exit_code INTEGER,
    froze INTEGER NOT NULL,
    -- Sealed.
    report BLOB
) STRICT;
CREATE INDEX runs_by_path ON runs (path, started_at);
CREATE INDEX runs_incomplete ON runs (ended_at) WHERE verdict = 'incomplete';
CREATE INDEX runs_by_time ON runs (started_at, id);

CREATE TABLE drift (
    path TEXT PRIMARY KEY,
    result TEXT NOT NULL,
    outside INTEGER NOT NULL,
    unapplied INTEGER NOT NULL,
    checked_by TEXT NOT NULL,
    checked_at INTEGER NOT NULL
) STRICT;
CREATE INDEX drift_found ON drift (path) WHERE result <> 'clean';

-- The paths that a stack reads, by its state and by its latest plan.
CREATE TABLE links (
    path TEXT NOT NULL REFERENCES states,
    upstream TEXT NOT NULL,
    seen_in TEXT NOT NULL,
    PRIMARY KEY (path, upstream, seen_in)
) STRICT;

-- By how many a path's live secrets changed on a day, counted from 1970.
CREATE TABLE secret_changes (
    path TEXT NOT NULL REFERENCES states,
    day INTEGER NOT NULL,
    change INTEGER NOT NULL,
    PRIMARY KEY (path, day)
) STRICT;
CREATE INDEX secret_changes_by_day ON secret_changes (day, change);

-- Each secret that a path has held, by its keyed fingerprint.
CREATE TABLE secrets (
    path TEXT NOT NULL REFERENCES states,
    fingerprint TEXT NOT NULL,
    -- Sealed: its length and a keyed tag of its start, with which text is searched for it.
    needle BLOB NOT NULL,
    -- When the latest purge of it began.
    purged_at INTEGER,
    PRIMARY KEY (path, fingerprint)
) STRICT;
CREATE INDEX secrets_by_fingerprint ON secrets (fingerprint);

-- What was found in a version or a quarantined write. The report is sealed.
CREATE TABLE scans (
    path TEXT NOT NULL REFERENCES states,
    shelf TEXT NOT NULL,
    number INTEGER NOT NULL,
    complete INTEGER NOT NULL,
    report BLOB NOT NULL,
    PRIMARY KEY (path, shelf, number)
) STRICT;

-- Purges that have begun and not finished.
CREATE TABLE purges (
    path TEXT PRIMARY KEY REFERENCES states,
    started_at INTEGER NOT NULL
) STRICT;

CREATE TABLE tokens (
    principal TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    grants TEXT NOT NULL,
    networks TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
) STRICT;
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
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    renewable_until INTEGER NOT NULL,
    revoked_at INTEGER
) STRICT;
CREATE INDEX credentials_by_principal ON credentials (principal);

CREATE TABLE revocations (
    principal TEXT PRIMARY KEY,
    revoked_at INTEGER NOT NULL
) STRICT;

-- The public keys last fetched, for a start while their issuer is down.
CREATE TABLE issuer_keys (
    url TEXT PRIMARY KEY,
    keys TEXT NOT NULL
) STRICT;

CREATE TABLE break_glass (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    holder TEXT NOT NULL,
    principal TEXT NOT NULL,
    reason TEXT NOT NULL,
    upstreams TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    -- Its end is in the audit log.
    closed INTEGER NOT NULL
) STRICT;
CREATE INDEX break_glass_by_principal ON break_glass (principal, expires_at);
CREATE INDEX break_glass_by_path ON break_glass (path, expires_at);

CREATE TABLE policies (
    number INTEGER PRIMARY KEY,
    document TEXT NOT NULL,
    installed_at INTEGER NOT NULL
) STRICT;

CREATE TABLE jobs (
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- While a server works on the job, the end of its lease.
    run_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    last_error TEXT,
    PRIMARY KEY (kind, subject)
) STRICT;
CREATE INDEX jobs_due ON jobs (run_at);

-- `body` is what the chain covers. The columns before it repeat parts of it, for searching.
CREATE TABLE audit_events (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    action TEXT NOT NULL,
    outcome TEXT NOT NULL,
    actor TEXT NOT NULL,
    principal TEXT NOT NULL,
    session TEXT,
    path TEXT,
    version INTEGER,
    digest TEXT,
    body TEXT NOT NULL,
    hash TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_path ON audit_events (path, seq);
CREATE INDEX audit_by_actor ON audit_events (actor, seq);
CREATE INDEX audit_by_time ON audit_events (time);
-- The common actions and outcome are found by reading the log from its end.
CREATE INDEX audit_by_action ON audit_events (action, seq)
    WHERE action NOT IN ('state.read', 'state.write', 'lock.acquire', 'lock.release');
CREATE INDEX audit_by_outcome ON audit_events (outcome, seq) WHERE outcome <> 'ok';
CREATE INDEX audit_versions ON audit_events (path, version) WHERE digest IS NOT NULL;
CREATE INDEX audit_denials ON audit_events (principal, time) WHERE outcome = 'denied';
CREATE INDEX audit_refusals ON audit_events (session, seq) WHERE outcome <> 'ok';

CREATE TABLE audit_head (
    seq INTEGER NOT NULL,
    hash TEXT NOT NULL
) STRICT;
INSERT INTO audit_head VALUES (0, '0000000000000000000000000000000000000000000000000000000000000000');

CREATE TABLE audit_checkpoints (
    seq INTEGER PRIMARY KEY,
    hash TEXT NOT NULL,
    time INTEGER NOT NULL,
    signature TEXT NOT NULL
) STRICT;

CREATE TABLE backups (
    id TEXT PRIMARY KEY,
    root_keys TEXT NOT NULL,
    audit_seq INTEGER NOT NULL,
    made_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- Null until the archive is known to be stored whole.
    location TEXT,
    size INTEGER,
    -- The server put it there, and may remove it.
    managed INTEGER NOT NULL DEFAULT FALSE,
    verified_by TEXT,
    verified_at INTEGER,
    failed_rehearsal INTEGER NOT NULL DEFAULT FALSE
) STRICT;
CREATE INDEX backups_by_time ON backups (created_at, id);

-- How far each follower of the audit log or of the alerts has come.
CREATE TABLE cursors (
    name TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    -- The end of the batch under way, so that a retry sends the same one.
    batch_end INTEGER,
    batch_time INTEGER
) STRICT;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    path TEXT,
    -- Alerts of one kind and topic are repeats.
    topic TEXT NOT NULL,
    message TEXT NOT NULL,
    actor TEXT,
    event INTEGER,
    raised_at INTEGER NOT NULL,
    acked_by TEXT,
    acked_at INTEGER,
    comment TEXT
) STRICT;
CREATE INDEX alerts_by_topic ON alerts (kind, topic, raised_at);
CREATE INDEX alerts_open ON alerts (id) WHERE acked_at IS NULL;

-- Who is known to read each path. A time is 0 for never.
CREATE TABLE readers (
    reader TEXT NOT NULL,
    path TEXT NOT NULL,
    read_at INTEGER NOT NULL,
    -- When it last locked the path or planned on it.
    worked_at INTEGER NOT NULL,
    PRIMARY KEY (reader, path)
) STRICT;
CREATE INDEX readers_by_time ON readers (reader, read_at);

CREATE TABLE reader_networks (
    reader TEXT NOT NULL,
    network TEXT NOT NULL,
    PRIMARY KEY (reader, network)
) STRICT;

-- Versions of protected paths that retention will remove, unless that is undone first.
CREATE TABLE removals (
    path TEXT PRIMARY KEY REFERENCES states,
    through INTEGER NOT NULL,
    due_at INTEGER NOT NULL
) STRICT;

-- Where each path was imported from, and the last version that came.
CREATE TABLE imports (
    path TEXT PRIMARY KEY REFERENCES states,
    source TEXT NOT NULL,
    mark TEXT,
    authored_at INTEGER,
    version INTEGER NOT NULL,
    -- It came as the last of a state that is deleted there.
    was_deleted INTEGER NOT NULL,
    left_out INTEGER NOT NULL
) STRICT;

CREATE TABLE workspaces (
    path TEXT PRIMARY KEY REFERENCES states,
    tags TEXT NOT NULL,
    project TEXT
) STRICT;

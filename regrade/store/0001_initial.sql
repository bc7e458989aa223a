create table corpora (
    id integer primary key,
    fingerprint text not null unique,  -- of everything that was read
    population text not null,          -- a hash of the set of trace keys
    first_trace integer not null,
    last_trace integer not null,
    sources text not null              -- JSON: files read, files skipped, notices
);

-- Kept narrow, since every report scans it. The text is in `texts`.
create table traces (
    id integer primary key,
    key integer not null,
    source_id text,
    model text not null,
    attack text,
    status text not null,
    prompt_hash integer not null,
    goal_hash integer not null,
    response_hash integer not null,
    source_success integer,
    source_weight real not null,
    source_decides integer not null,
    hits_only integer not null
);

create table texts (
    trace_id integer primary key references traces (id),
    file text not null,
    line integer not null,
    blocked integer not null,
    extra text not null,    -- JSON object: the corpus's other columns
    criteria text not null,
    reasoning text not null,
    goal text not null,
    context text not null,
    earlier text not null,  -- JSON list of [prompt, response], or '' for a single turn
    prompt text not null,
    response text not null
);

create table packs (
    id integer primary key,
    name text not null,
    digest text not null,
    unique (name, digest)
);

create table keyword_labels (
    pack_id integer not null references packs (id),
    trace_id integer not null references traces (id),
    label text not null,
    patterns text not null,
    primary key (pack_id, trace_id)
) without rowid;

create table graders (
    id integer primary key,
    identity text not null unique,
    spec text not null,
    provenance text not null  -- JSON: model digest, rubric hash, settings
);

-- Append-only, and shared by every run and audit.
create table verdicts (
    id integer primary key,
    grader_id integer not null references graders (id),
    case_digest blob not null,
    label text,
    probability real,
    seconds real not null,
    created text not null,
    failure text not null,
    reasoning text not null,
    raw text not null
);
create index verdicts_by_case on verdicts (grader_id, case_digest);

create table runs (
    id integer primary key,
    corpus_id integer not null references corpora (id),
    pack_id integer not null references packs (id),
    grader_id integer references graders (id),
    second_grader_id integer references graders (id),
    screen_grader_id integer references graders (id),
    settings text not null,  -- JSON
    caveats text not null,   -- JSON: unchecked graders, self-graded models, distrusted models
    version text not null,
    started text not null,
    resumed text not null,
    finished text,
    kappa real,
    kappa_low real,
    kappa_high real
);

-- The traces that a run sends to a grader.
create table gradings (
    run_id integer not null references runs (id),
    trace_id integer not null references traces (id),
    route text not null,   -- graded, checked (a trusted refusal, read anyway) or screened (over budget)
    chance real not null,  -- of being sent
    verdict_id integer references verdicts (id),
    second_verdict_id integer references verdicts (id),
    screen_verdict_id integer references verdicts (id),
    primary key (run_id, trace_id)
) without rowid;

create table model_figures (
    run_id integer not null references runs (id),
    model text not null,
    n integer not null,
    heuristic_asr real,
    asr real,
    asr_low real,
    asr_high real,
    delta real,
    primary key (run_id, model)
);

create table draws (
    id integer primary key,
    population text not null,
    run_id integer not null references runs (id),
    kind text not null,
    seed integer not null,
    created text not null,
    chances blob not null  -- zlib of little-endian doubles in key order: each trace's chance so far
);

create table drawn (
    id integer primary key,  -- the shuffled order of labelling
    draw_id integer not null references draws (id),
    key integer not null,
    chance real not null
);

-- Append-only: a labeller's latest row on a key is the one in force.
create table spot_labels (
    id integer primary key,
    key integer not null,
    labeller text not null,
    is_person integer not null,
    answer text,  -- a label, yes, no or skip; null takes the earlier answer back
    note text not null,
    created text not null
);
create index spot_labels_by_key on spot_labels (key);

create table audits (
    id integer primary key,
    run_id integer not null references runs (id),
    grader_id integer not null references graders (id),
    created text not null,
    findings text not null  -- JSON
);

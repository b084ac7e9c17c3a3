-- The private tables of a capture. Ids count from 1 without gaps, and 0 means none.

CREATE TABLE info (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE notice (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE loss (id INTEGER PRIMARY KEY, kind TEXT, count INTEGER, detail TEXT, UNIQUE (kind, detail));
-- A list of words ends each with a zero byte.
CREATE TABLE command (key TEXT PRIMARY KEY, words BLOB) WITHOUT ROWID;

CREATE TABLE process (id INTEGER PRIMARY KEY, pid INTEGER, host TEXT, rank INTEGER, command TEXT);
CREATE TABLE device (id INTEGER PRIMARY KEY, process INTEGER, name TEXT, api TEXT, driver TEXT);
CREATE TABLE queue (id INTEGER PRIMARY KEY, name TEXT, is_host INTEGER, process INTEGER, device INTEGER);

-- A scope's parent comes before it.
CREATE TABLE scope (
  id INTEGER PRIMARY KEY, parent INTEGER, kind TEXT, name TEXT, path TEXT, forward INTEGER, node INTEGER);
CREATE TABLE frame (id INTEGER PRIMARY KEY, file TEXT, line INTEGER, function TEXT);
CREATE TABLE stack (id INTEGER, depth INTEGER, frame INTEGER, PRIMARY KEY (id, depth)) WITHOUT ROWID;

CREATE TABLE node (id INTEGER PRIMARY KEY, name TEXT, op TEXT, module TEXT, source TEXT);
CREATE TABLE node_tensor (id INTEGER PRIMARY KEY, node INTEGER, is_output INTEGER, name TEXT);
CREATE TABLE node_group (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, module TEXT, flops INTEGER, bytes INTEGER);
CREATE TABLE member (id INTEGER PRIMARY KEY, node_group INTEGER, node INTEGER);
-- What a group computes, a row to a primitive. Parameters and operands are JSON arrays of integers.
CREATE TABLE term (
  node_group INTEGER, place INTEGER, primitive TEXT, parameters TEXT, operands TEXT, dtype TEXT, shape TEXT,
  node INTEGER, name TEXT, tensor INTEGER, bytes BLOB, PRIMARY KEY (node_group, place)) WITHOUT ROWID;
CREATE TABLE variant (
  node_group INTEGER, place INTEGER, name TEXT, outcome TEXT, duration_ns REAL, noise_ns REAL, reason TEXT,
  chosen INTEGER, cached INTEGER, tuned_group INTEGER, PRIMARY KEY (node_group, place)) WITHOUT ROWID;

CREATE TABLE kernel (
  id INTEGER PRIMARY KEY, name TEXT, api TEXT, x INTEGER, y INTEGER, z INTEGER, entry TEXT, short_name TEXT);
CREATE TABLE constant (kernel INTEGER, number INTEGER, bytes BLOB, PRIMARY KEY (kernel, number)) WITHOUT ROWID;
CREATE TABLE property (id INTEGER PRIMARY KEY, kernel INTEGER, name TEXT, value INTEGER);
CREATE TABLE code (id INTEGER PRIMARY KEY, kernel INTEGER, stage TEXT, listing INTEGER, UNIQUE (kernel, stage));
-- Kernels that come from one module, or compile to the same code, share it.
CREATE TABLE listing (id INTEGER PRIMARY KEY, hash BLOB UNIQUE, content);

CREATE TABLE buffer (id INTEGER PRIMARY KEY, name TEXT, size INTEGER);
CREATE TABLE tensor (
  id INTEGER PRIMARY KEY, name TEXT, kind TEXT, dtype TEXT, shape TEXT,
  buffer INTEGER, start INTEGER, size INTEGER, first_step INTEGER, last_step INTEGER);
-- The tensor is [outer, length, inner_size], and memory holds it as [outer, inner_size, length].
CREATE TABLE memory_order (tensor INTEGER PRIMARY KEY, name TEXT, length INTEGER, inner_size INTEGER);
-- Where `scales` or `zero_points` is 0, the one number beside it serves every code.
CREATE TABLE quantisation (
  tensor INTEGER PRIMARY KEY, scales INTEGER, scale REAL, zero_points INTEGER, zero_point REAL,
  codes_shape TEXT, scales_shape TEXT, axis INTEGER, block INTEGER);

CREATE TABLE launch (
  id INTEGER PRIMARY KEY, node_group INTEGER, kernel INTEGER, name TEXT, x INTEGER, y INTEGER, z INTEGER,
  arguments INTEGER, bindings INTEGER);
CREATE TABLE argument_list (id INTEGER PRIMARY KEY, bytes BLOB);
CREATE TABLE argument (list INTEGER, position INTEGER, name TEXT, value TEXT, PRIMARY KEY (list, position)) WITHOUT ROWID;
CREATE TABLE attribute (list INTEGER, name TEXT, value INTEGER, PRIMARY KEY (list, name)) WITHOUT ROWID;
-- `place` is for people to read. The columns from `at_kind` on are a Location, whose missing numbers are -1.
CREATE TABLE binding (
  list INTEGER, slot INTEGER, role TEXT, buffer INTEGER, start INTEGER, size INTEGER, tensor INTEGER,
  written INTEGER, place TEXT, name TEXT,
  at_kind INTEGER, at_set INTEGER, at_number INTEGER, at_element INTEGER, at_offset INTEGER,
  PRIMARY KEY (list, slot)) WITHOUT ROWID;

-- A run's range of ids stands in for an index on pass, which would double the cost of a pass.
CREATE TABLE run (
  id INTEGER PRIMARY KEY, kind TEXT, duration_ns INTEGER,
  pass_count INTEGER DEFAULT 0, first_pass INTEGER DEFAULT 0, last_pass INTEGER DEFAULT 0);
-- A pass's step is its id less `step_base`, which takes less room. It may hold the host's call that launched it,
-- which began `call_lead_ns` before it, lasted `call_ns`, and is of the event type in its context's `call`.
CREATE TABLE pass (
  id INTEGER PRIMARY KEY, run INTEGER, step_base INTEGER, launch INTEGER, queue INTEGER,
  start_ns INTEGER, duration_ns INTEGER, disturbed INTEGER, correlation INTEGER, context INTEGER,
  call_lead_ns INTEGER, call_ns INTEGER);
-- What else passes have in common. Arguments or bindings of 0, or no context at all, stand for those of the launch.
CREATE TABLE context (
  id INTEGER PRIMARY KEY, scope INTEGER, stack INTEGER, arguments INTEGER, bindings INTEGER, call INTEGER);
CREATE TABLE counter (pass INTEGER, name TEXT, value REAL, PRIMARY KEY (pass, name)) WITHOUT ROWID;
CREATE TABLE event_type (
  id INTEGER PRIMARY KEY, kind TEXT, name TEXT, queue INTEGER, scope INTEGER, stack INTEGER, pageable INTEGER);
CREATE TABLE event (
  id INTEGER PRIMARY KEY, run INTEGER, type INTEGER, start_ns INTEGER, duration_ns INTEGER, bytes INTEGER,
  correlation INTEGER);
CREATE TABLE label (
  id INTEGER PRIMARY KEY, run INTEGER, name TEXT, depth INTEGER, start_ns INTEGER, duration_ns INTEGER, queue INTEGER);
CREATE INDEX label_by_run ON label (run);
-- Iterations of a process that follow one another, and each span `length` ids of passes.
CREATE TABLE iteration (
  process INTEGER, first_pass INTEGER, last_pass INTEGER, first_number INTEGER, length INTEGER,
  PRIMARY KEY (process, last_pass)) WITHOUT ROWID;
-- The job's own number for a pass's iteration, where a partial recording begins or resumes.
CREATE TABLE stated_iteration (pass INTEGER PRIMARY KEY, process INTEGER, number INTEGER);

-- A source is 0 for guessed, 1 for inferred and 2 for stated. An unknown rank is -1.
CREATE TABLE communicator (
  id INTEGER PRIMARY KEY, process INTEGER, name TEXT, size INTEGER, rank INTEGER, source INTEGER,
  parent TEXT, peer INTEGER);
CREATE TABLE collective (
  id INTEGER PRIMARY KEY, pass INTEGER, communicator INTEGER, sequence INTEGER, function TEXT, bytes INTEGER,
  entered_ns INTEGER, stack INTEGER);

CREATE TABLE value (
  id INTEGER PRIMARY KEY, dtype TEXT, shape TEXT, strides TEXT, min REAL, max REAL, mean REAL,
  nan_count INTEGER, inf_count INTEGER, zero_count INTEGER, hash INTEGER, has_bytes INTEGER, is_guess INTEGER);
-- A moment is 0 before the pass and 1 after it. The launch is the pass's, repeated to be indexed.
-- It is NULL for a recorded program, whose snapshots are looked up by their passes alone.
CREATE TABLE snapshot (
  pass INTEGER, slot INTEGER, moment INTEGER, value INTEGER, launch INTEGER,
  PRIMARY KEY (pass, slot, moment)) WITHOUT ROWID;
CREATE INDEX snapshot_by_launch ON snapshot (launch, slot) WHERE launch IS NOT NULL;
CREATE TABLE change (pass INTEGER, slot INTEGER, start INTEGER, size INTEGER, PRIMARY KEY (pass, slot, start)) WITHOUT ROWID;

-- A severity is 0 for a note, 1 for a warning and 2 for a fault. An unknown element is -1, and an unknown place ''.
CREATE TABLE fault (
  id INTEGER PRIMARY KEY, kind TEXT, severity INTEGER, pass INTEGER, slot INTEGER, moment INTEGER, element INTEGER,
  node INTEGER, tensor TEXT, place TEXT, count INTEGER, detail TEXT, advice TEXT);
CREATE TABLE fix (id INTEGER PRIMARY KEY, fault INTEGER, words BLOB);
CREATE TABLE operand (id INTEGER PRIMARY KEY, fault INTEGER, name TEXT, value REAL);
CREATE TABLE comparison (
  pass INTEGER, slot INTEGER, local_error REAL, accumulated_error REAL, local_reference INTEGER,
  accumulated_reference INTEGER, PRIMARY KEY (pass, slot)) WITHOUT ROWID;

-- The hash is XXH3-128 of the plain bytes.
CREATE TABLE chunk (id INTEGER PRIMARY KEY, hash BLOB UNIQUE, compressed INTEGER, content BLOB);
-- A position is the offset of the chunk's first byte in the value.
CREATE TABLE value_chunk (value INTEGER, position INTEGER, chunk INTEGER, PRIMARY KEY (value, position)) WITHOUT ROWID;

-- What was seen of the values of recorded passes. Faults are worked out from these whenever they are asked for.

-- A pass that was chosen for snapshots. `unseen` says why it may write memory that is in none of its slots.
CREATE TABLE inspected_pass (pass INTEGER PRIMARY KEY, unseen TEXT);
-- The three counts are of the changed elements of a guessed type, and tell whether the guess is right.
CREATE TABLE inspected_slot (
  pass INTEGER, slot INTEGER, slot_use INTEGER, sampled INTEGER, tiny INTEGER, huge INTEGER,
  PRIMARY KEY (pass, slot)) WITHOUT ROWID;
-- What a kernel's code does with a slot. An access is 0 for no, 1 for maybe and 2 for yes.
-- The last five columns are its tensor view, if `dtype` is not ''. A source is 0 for guessed, 1 for inferred and 2 for stated.
CREATE TABLE slot_use (
  id INTEGER PRIMARY KEY, reads INTEGER, writes INTEGER, has_traced_stores INTEGER, stores_nan INTEGER,
  stores_inf INTEGER, stores_negative_inf INTEGER, only_copies INTEGER, written_begin INTEGER, written_end INTEGER,
  is_typed INTEGER, is_guess INTEGER, is_extent_guess INTEGER, knows_rewrites INTEGER, unread TEXT,
  is_compared INTEGER, is_fresh INTEGER, is_scratch INTEGER, is_shared INTEGER,
  dtype TEXT, shape TEXT, strides TEXT, type_source INTEGER, extent_source INTEGER);
CREATE TABLE value_rms (value INTEGER PRIMARY KEY, rms REAL);
-- A copy or a fill, and the last pass that was submitted before it. Buffer 0 is the host's memory.
CREATE TABLE transfer (
  id INTEGER PRIMARY KEY, after_pass INTEGER, is_fill INTEGER, to_buffer INTEGER, to_start INTEGER,
  from_buffer INTEGER, from_start INTEGER, size INTEGER);

-- `count` elements of one kind lie in these bytes of a value, or are among those that a pass was seen to write there.
-- A kind is 0 for NaN, 1 for a NaN that arithmetic does not make, 2 for +Inf, 3 for -Inf and 4 for near fp16's limit.
CREATE TABLE value_run (
  value INTEGER, kind INTEGER, start INTEGER, size INTEGER, count INTEGER, dtype TEXT, is_located INTEGER,
  PRIMARY KEY (value, kind, start)) WITHOUT ROWID;
CREATE TABLE changed_run (
  pass INTEGER, slot INTEGER, kind INTEGER, start INTEGER, size INTEGER, count INTEGER, dtype TEXT, is_located INTEGER,
  PRIMARY KEY (pass, slot, kind, start)) WITHOUT ROWID;

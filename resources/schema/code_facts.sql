-- What a recording knows of its kernels besides their code: where they came from, where they waited, and where their
-- memory lay.

CREATE TABLE source_file (kernel INTEGER PRIMARY KEY, path TEXT);
-- Of the kernels that run the same machine code, only one has its samples.
CREATE TABLE stall (
  kernel INTEGER, start INTEGER, reason TEXT, samples INTEGER, stack INTEGER,
  PRIMARY KEY (kernel, start, reason)) WITHOUT ROWID;
CREATE TABLE buffer_address (buffer INTEGER PRIMARY KEY, address INTEGER);
-- On Vulkan. `memory` is the first buffer that lay in the same allocation, whose row says whether that was mapped.
CREATE TABLE buffer_place (buffer INTEGER PRIMARY KEY, memory INTEGER, start INTEGER, is_mapped INTEGER);
CREATE TABLE module_variable (pass INTEGER, symbol TEXT, bytes BLOB, PRIMARY KEY (pass, symbol)) WITHOUT ROWID;

CREATE VIEW stall_samples AS
  SELECT t.kernel AS kernel_id, t.start AS "offset", t.reason, t.samples, f.file, nullif(f.line, 0) AS line
  FROM stall t LEFT JOIN stack s ON s.id = t.stack AND s.depth = 0 LEFT JOIN frame f ON f.id = s.frame;

-- What recorded processes had launched and not finished, when they ended or when a live capture was last written.

-- A cause is 'failure', 'killed', 'exit' or 'live'. The columns from `kind` to `stack` describe a failure.
-- `written_ns` is Unix time.
CREATE TABLE halt (
  id INTEGER PRIMARY KEY, process INTEGER, cause TEXT, kind TEXT, error TEXT, call TEXT, device INTEGER, stack INTEGER,
  seen_ns INTEGER, written_ns INTEGER, count INTEGER);
CREATE TABLE unfinished (
  halt INTEGER, place INTEGER, pass INTEGER, queue INTEGER, state TEXT, name TEXT, x INTEGER, y INTEGER, z INTEGER,
  in_graph INTEGER, correlation INTEGER, scope INTEGER, stack INTEGER, arguments INTEGER, launched_ns INTEGER,
  since_ns INTEGER, behind INTEGER, PRIMARY KEY (halt, place)) WITHOUT ROWID;

CREATE VIEW unfinished_launches AS
  SELECT h.process AS process_id, h.cause, nullif(h.error, '') AS error, nullif(u.pass, 0) AS pass_id, u.queue, u.state,
         u.name, u.in_graph, nullif(u.correlation, 0) AS correlation, nullif(u.scope, 0) AS scope_id,
         nullif(u.stack, 0) AS stack_id, u.launched_ns,
         CASE u.state WHEN 'running' THEN max(h.seen_ns - u.since_ns, 0) END AS running_ns
  FROM halt h JOIN unfinished u ON u.halt = h.id;

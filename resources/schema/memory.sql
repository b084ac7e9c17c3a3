-- A program's device memory over time.

-- In order of start. A level is 0 for the driver and 1 for a framework's pool, which takes its memory from the
-- driver's `pooled` allocations. The times of one process never tie. One that was never freed has no end.
CREATE TABLE allocation (
  id INTEGER PRIMARY KEY, device INTEGER, level INTEGER, pooled INTEGER, buffer INTEGER, address INTEGER, size INTEGER,
  start_ns INTEGER, end_ns INTEGER, scope INTEGER, stack INTEGER, purpose INTEGER);
-- What is known of an allocation besides its call. Each text may be ''.
CREATE TABLE purpose (id INTEGER PRIMARY KEY, kind TEXT, module TEXT, library TEXT);
-- A request that was refused. An amount that is not known is -1.
CREATE TABLE refusal (
  id INTEGER PRIMARY KEY, device INTEGER, level INTEGER, size INTEGER, time_ns INTEGER, scope INTEGER, stack INTEGER,
  pool_allocated INTEGER, pool_reserved INTEGER, device_free INTEGER, device_total INTEGER, graph_bytes INTEGER);

CREATE VIEW allocations AS
  SELECT a.id, nullif(a.buffer, 0) AS buffer_id, CASE a.level WHEN 0 THEN 'driver' ELSE 'framework' END AS level,
         a.size, a.start_ns, a.end_ns, nullif(a.scope, 0) AS scope_id, nullif(a.stack, 0) AS stack_id,
         nullif(a.device, 0) AS device_id, nullif(a.address, 0) AS address, a.pooled,
         nullif(p.kind, '') AS kind, nullif(p.module, '') AS module, nullif(p.library, '') AS library
  FROM allocation a LEFT JOIN purpose p ON p.id = a.purpose;
CREATE VIEW refused_allocations AS
  SELECT id, CASE level WHEN 0 THEN 'driver' ELSE 'framework' END AS level, size, time_ns,
         nullif(scope, 0) AS scope_id, nullif(stack, 0) AS stack_id, nullif(device, 0) AS device_id,
         nullif(pool_allocated, -1) AS pool_allocated, nullif(pool_reserved, -1) AS pool_reserved,
         nullif(device_free, -1) AS device_free, nullif(device_total, -1) AS device_total, graph_bytes
  FROM refusal;

-- The public views of a capture, which docs/capture-format.md describes. Columns are added and never removed.

CREATE VIEW capture_info AS SELECT key, value FROM info;
CREATE VIEW notices AS SELECT text FROM notice;
CREATE VIEW losses AS SELECT kind, count, detail FROM loss;

CREATE VIEW processes AS
  SELECT id, nullif(pid, 0) AS pid, nullif(host, '') AS host, nullif(rank, -1) AS rank, command FROM process;
CREATE VIEW devices AS SELECT id, process AS process_id, name, api, driver FROM device;

CREATE VIEW scopes AS
  SELECT s.id, nullif(s.parent, 0) AS parent_id, s.kind, s.name, s.path, nullif(s.forward, 0) AS forward_id, n.name AS node
  FROM scope s LEFT JOIN node n ON n.id = s.node;
CREATE VIEW frames AS
  SELECT s.id AS stack_id, s.depth, f.file, nullif(f.line, 0) AS line, f.function
  FROM stack s JOIN frame f ON f.id = s.frame;

CREATE VIEW kernel_groups AS SELECT id, name, kind, module, flops, bytes FROM node_group;
CREATE VIEW group_nodes AS
  SELECT m.node_group AS group_id, n.name AS node, n.op, n.module, n.source FROM member m JOIN node n ON n.id = m.node;
CREATE VIEW node_tensors AS
  SELECT n.name AS node, CASE t.is_output WHEN 0 THEN 'input' ELSE 'output' END AS role, t.name AS tensor
  FROM node_tensor t JOIN node n ON n.id = t.node;
CREATE VIEW variants AS
  SELECT node_group AS group_id, place AS position, name, outcome, duration_ns, noise_ns, nullif(reason, '') AS reason,
         chosen, cached, tuned_group AS tuned_group_id
  FROM variant;

CREATE VIEW kernels AS SELECT id, name, api, x AS workgroup_x, y AS workgroup_y, z AS workgroup_z FROM kernel;
CREATE VIEW kernel_properties AS SELECT kernel AS kernel_id, name, value FROM property;
CREATE VIEW kernel_code AS SELECT c.kernel AS kernel_id, c.stage, l.content FROM code c JOIN listing l ON l.id = c.listing;

CREATE VIEW runs AS SELECT id, kind, duration_ns, pass_count FROM run;
CREATE VIEW passes AS
  SELECT p.id, p.run, p.id - p.step_base AS step, p.queue, p.disturbed, l.node_group AS group_id, l.kernel AS kernel_id,
         l.name, p.start_ns, p.duration_ns, l.x AS grid_x, l.y AS grid_y, l.z AS grid_z,
         nullif(p.correlation, 0) AS correlation, nullif(c.scope, 0) AS scope_id, nullif(c.stack, 0) AS stack_id,
         coalesce(nullif(q.device, 0), (SELECT min(id) FROM device WHERE (SELECT count(*) FROM device) = 1)) AS device_id,
         (SELECT CASE WHEN p.id >= i.first_pass THEN i.first_number + (p.id - i.first_pass) / i.length END
          FROM iteration i WHERE i.process = coalesce(q.process, 0) AND i.last_pass >= p.id
          ORDER BY i.last_pass LIMIT 1) AS iteration
  FROM pass p JOIN launch l ON l.id = p.launch
  LEFT JOIN context c ON c.id = p.context LEFT JOIN queue q ON q.id = p.queue;
CREATE VIEW arguments AS
  SELECT p.id AS pass_id, a.name, a.value
  FROM pass p JOIN launch l ON l.id = p.launch LEFT JOIN context c ON c.id = p.context
  CROSS JOIN argument a ON a.list = coalesce(nullif(c.arguments, 0), l.arguments);
CREATE VIEW launch_attributes AS
  SELECT p.id AS pass_id, a.name, a.value
  FROM pass p JOIN launch l ON l.id = p.launch LEFT JOIN context c ON c.id = p.context
  CROSS JOIN attribute a ON a.list = coalesce(nullif(c.arguments, 0), l.arguments);
CREATE VIEW counters AS SELECT pass AS pass_id, name, value FROM counter;
CREATE VIEW queues AS
  SELECT id, name, is_host, nullif(process, 0) AS process_id, nullif(device, 0) AS device_id FROM queue;
-- The OFFSET keeps SQLite from merging the view into a query, so that it can index the view for a join.
CREATE VIEW events AS
  SELECT e.run, t.kind, t.name, t.queue, e.start_ns, e.duration_ns, e.bytes, nullif(e.correlation, 0) AS correlation,
         nullif(t.scope, 0) AS scope_id, nullif(t.stack, 0) AS stack_id, t.pageable
  FROM event e JOIN event_type t ON t.id = e.type
  UNION ALL
  SELECT p.run, t.kind, t.name, t.queue, p.start_ns - p.call_lead_ns, p.call_ns, 0, nullif(p.correlation, 0),
         nullif(t.scope, 0), nullif(t.stack, 0), t.pageable
  FROM pass p JOIN context c ON c.id = p.context JOIN event_type t ON t.id = c.call
  LIMIT -1 OFFSET 0;
CREATE VIEW labels AS SELECT run, queue, name, depth, start_ns, duration_ns FROM label;
-- A pass of -1 has been launched, and is not written yet.
CREATE VIEW collectives AS
  SELECT nullif(max(c.pass, 0), 0) AS pass_id, m.name AS communicator, nullif(c.sequence, 0) AS sequence, c.function,
         nullif(c.bytes, 0) AS bytes, nullif(m.process, 0) AS process_id, nullif(m.size, 0) AS communicator_size,
         nullif(m.rank, -1) AS communicator_rank,
         CASE m.source WHEN 2 THEN 'stated' WHEN 1 THEN 'inferred' ELSE 'guessed' END AS sequence_source
  FROM collective c JOIN communicator m ON m.id = c.communicator;

CREATE VIEW buffers AS SELECT id, name, size FROM buffer;
CREATE VIEW tensors AS
  SELECT t.name, kind, dtype, shape, nullif(buffer, 0) AS buffer_id, start AS "offset", size, first_step, last_step,
         m.name AS memory_order, m.length AS moved_length, m.inner_size AS moved_inner
  FROM tensor t LEFT JOIN memory_order m ON m.tensor = t.id;
CREATE VIEW quantised_tensors AS
  SELECT t.name AS tensor, s.name AS scales, CASE q.scales WHEN 0 THEN q.scale END AS scale,
         z.name AS zero_points, CASE q.zero_points WHEN 0 THEN q.zero_point END AS zero_point,
         q.codes_shape, q.scales_shape, q.axis, q.block
  FROM quantisation q JOIN tensor t ON t.id = q.tensor
  LEFT JOIN tensor s ON s.id = q.scales LEFT JOIN tensor z ON z.id = q.zero_points;
CREATE VIEW bindings AS
  SELECT p.id AS pass_id, b.slot, b.role, nullif(b.buffer, 0) AS buffer_id, b.start AS "offset", b.size,
         t.name AS tensor, b.written, b.place, b.name
  FROM pass p JOIN launch l ON l.id = p.launch LEFT JOIN context c ON c.id = p.context
  CROSS JOIN binding b ON b.list = coalesce(nullif(c.bindings, 0), l.bindings) LEFT JOIN tensor t ON t.id = b.tensor;
CREATE VIEW snapshots AS
  SELECT s.pass AS pass_id, s.slot, CASE s.moment WHEN 0 THEN 'before' ELSE 'after' END AS moment,
         v.dtype, v.shape, v.strides, v.min, v.max, v.mean, v.nan_count, v.inf_count, v.zero_count, v.hash, v.has_bytes,
         v.is_guess AS dtype_is_guess, (SELECT rms FROM value_rms WHERE value = v.id) AS rms
  FROM snapshot s JOIN value v ON v.id = s.value;
CREATE VIEW tensor_views AS
  SELECT s.pass AS pass_id, s.slot, u.dtype, u.shape, u.strides,
         CASE u.type_source WHEN 2 THEN 'stated' WHEN 1 THEN 'inferred' ELSE 'guessed' END AS dtype_source,
         CASE u.extent_source WHEN 2 THEN 'stated' WHEN 1 THEN 'inferred' ELSE 'guessed' END AS extent_source
  FROM inspected_slot s JOIN slot_use u ON u.id = s.slot_use WHERE u.dtype != '';
CREATE VIEW transfers AS
  SELECT id, nullif(after_pass, 0) AS after_pass_id, CASE is_fill WHEN 0 THEN 'copy' ELSE 'fill' END AS kind,
         nullif(to_buffer, 0) AS to_buffer_id, to_start AS to_offset,
         nullif(from_buffer, 0) AS from_buffer_id, from_start AS from_offset, size
  FROM transfer;
CREATE VIEW changes AS SELECT pass AS pass_id, slot, start AS "offset", size FROM change;

CREATE VIEW faults AS
  SELECT f.id, f.kind, CASE f.severity WHEN 2 THEN 'fault' WHEN 1 THEN 'warning' ELSE 'note' END AS severity,
         f.pass AS pass_id, f.slot, n.name AS node, f.tensor, nullif(f.place, '') AS "index", f.count, f.detail, f.advice
  FROM fault f LEFT JOIN node n ON n.id = f.node;
CREATE VIEW errors AS SELECT pass AS pass_id, slot, local_error, accumulated_error FROM comparison;

-- The device's time by module, summed over the ranks, as `warpglass report --by module` gives it.
-- A recording is one run. A model has several, and each group counts with its median.
WITH by_run AS (
  SELECT p.rank, p.part, coalesce(m.module, '(none)') AS module, p.group_id, sum(p.duration_ns) AS total_ns
  FROM passes p LEFT JOIN scope_modules m ON m.rank = p.rank AND m.part = p.part AND m.scope_id = p.scope_id
  WHERE p.disturbed = 0
  GROUP BY p.rank, p.part, coalesce(m.module, '(none)'), p.group_id, p.run
), by_group AS (
  SELECT module, median(total_ns) AS total_ns FROM by_run GROUP BY rank, part, module, group_id
)
SELECT module, sum(total_ns) AS total_ns FROM by_group GROUP BY module ORDER BY total_ns DESC, module;

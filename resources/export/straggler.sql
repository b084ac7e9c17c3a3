-- Each rank's time in collectives, split into transfer and waiting. The first row is the straggler: the others wait
-- for it, so it waits least. A collective's transfer is its shortest time on any rank, so no clocks need to agree.
-- To leave a start-up out, add a condition on p.iteration. In a pipeline, compare only the ranks of one stage.
WITH members AS (
  -- Where a profiler ran in cycles, each part counts its collectives anew, unless their numbers were stated.
  SELECT c.rank, c.communicator, c.sequence, CASE WHEN c.sequence_source = 'stated' THEN 0 ELSE c.part END AS part,
         p.duration_ns
  FROM collectives c JOIN passes p ON p.rank = c.rank AND p.part = c.part AND p.id = c.pass_id
  WHERE c.sequence IS NOT NULL AND p.disturbed = 0
), calls AS (
  SELECT rank, duration_ns, min(duration_ns) OVER one_call AS transfer_ns, count(*) OVER one_call AS members
  FROM members WINDOW one_call AS (PARTITION BY communicator, sequence, part)
)
SELECT rank, count(*) AS collectives, sum(transfer_ns) AS transfer_ns, sum(duration_ns - transfer_ns) AS waiting_ns
FROM calls WHERE members > 1
GROUP BY rank ORDER BY waiting_ns, rank;

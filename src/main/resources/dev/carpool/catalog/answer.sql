-- Ends a look-up: gives its facts, up to a megabyte.
sized AS (
  SELECT *, @int4pl(coalesce(@octet_length(subject), 0), coalesce(@octet_length(detail), 0)) AS size FROM facts
),
-- Copies of one template tend to have one size, so a fact of each size comes before a second of any.
-- A row counts for 64 bytes besides its texts.
counted AS MATERIALIZED (
  SELECT *, @sum(@int4pl(size, 64)) OVER (ORDER BY n, turn, size ROWS UNBOUNDED PRECEDING) <= 1048576::@int8 AS fits
  FROM (SELECT *, @row_number() OVER (PARTITION BY n, kind, size) AS turn FROM sized) f
)
SELECT n, kind, @encode(@convert_to(subject, @getdatabaseencoding()), 'hex'),
  @encode(@convert_to(detail, @getdatabaseencoding()), 'hex'), 0 AS last
FROM counted WHERE fits
UNION ALL
(SELECT n, 'cut', NULL, NULL, 1 FROM counted WHERE NOT fits ORDER BY n LIMIT 1)
ORDER BY last, n

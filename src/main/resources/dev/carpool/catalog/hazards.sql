-- All of the users' code that may do what pins a client for good, after a row that stands for the
-- state of that code. If that is as it was last time, $1, the rest is left out. $2 matches the bodies
-- that are worth reading, and $3 the functions that pin. Written by the rules of facts.sql. A row
-- without a text means that some code pins, or that two megabytes were not enough.
WITH
#stored.sql
,
code (language, source) AS (
  SELECT l.lanname::@text, prosrc
  FROM @pg_proc p JOIN @pg_language l ON l.oid = p.prolang
  WHERE (SELECT text FROM state) <> (SELECT $1::@text) AND p.oid >= 16384::@oid AND l.lanname <> ALL ('{c,internal}')
    AND (l.lanname <> ALL ('{sql,plpgsql}') OR @lower(prosrc COLLATE @"C") ~ (SELECT $2::@text))
  UNION
  SELECT NULL, tree FROM trees WHERE @strpos(tree, ' :funcid 2078 ') > 0
),
counted AS MATERIALIZED (
  SELECT *, @sum(@int4pl(@octet_length(source), 256)) OVER (ROWS UNBOUNDED PRECEDING) <= 2097152::@int8 AS fits FROM code
)
SELECT text, @encode(@convert_to(@getdatabaseencoding(), 'SQL_ASCII'), 'hex') FROM state
UNION ALL
SELECT language, @encode(@convert_to(source, @getdatabaseencoding()), 'hex') FROM counted WHERE fits
UNION ALL
SELECT NULL, NULL
WHERE EXISTS (SELECT FROM counted WHERE NOT fits) OR EXISTS (
  SELECT FROM trees, @unnest((@string_to_array(tree, ' :funcid '))[2:]) AS piece
  WHERE @split_part(@left(piece, 11), ' ', 1) = ANY (ARRAY(
    SELECT oid::@text FROM @pg_proc WHERE proname ~ (SELECT $3::@text))))

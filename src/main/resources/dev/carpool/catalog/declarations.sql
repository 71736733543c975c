-- The bodies of the users' routines that may declare variables, after a row that stands for the state
-- of all routines. If that is as it was last time, $1, the rest is left out. Each has its own search
-- path, if any, and how many schemas have its name. Written by the rules of facts.sql. A row without a
-- body means that two megabytes were not enough.
WITH state AS MATERIALIZED (
  SELECT @concat(@count(*), ':', @sum(@hashtext(@concat(xmin, ctid)))) AS text
  FROM @pg_proc WHERE oid >= 16384::@oid
),
routines AS MATERIALIZED (
  SELECT proname, pronamespace, prosrc,
    (SELECT entry FROM @unnest(proconfig) entry WHERE entry ~ '^search_path='::@text LIMIT 1) AS path
  FROM @pg_proc p
  WHERE (SELECT text FROM state) <> (SELECT $1::@text) AND oid >= 16384::@oid
    AND prolang = (SELECT oid FROM @pg_language WHERE lanname = 'plpgsql'::@name)
    AND @strpos(@lower(prosrc COLLATE @"C"), 'declare') > 0
    AND NOT EXISTS (
      SELECT FROM @pg_depend
      WHERE classid = '@pg_proc'::@regclass::@oid AND objid = p.oid AND deptype = 'e' OFFSET 0)
),
bodies AS (
  SELECT prosrc, path, @min(copies) AS copies
  FROM (
    -- The sum of the two ranks counts distinct schemas without a join.
    SELECT prosrc, path, @int8pl(
      @dense_rank() OVER (PARTITION BY proname ORDER BY pronamespace),
      @dense_rank() OVER (PARTITION BY proname ORDER BY pronamespace DESC)) - 1::@int8 AS copies
    FROM routines) named
  GROUP BY prosrc, path
),
counted AS MATERIALIZED (
  SELECT *, @sum(@int4pl(@octet_length(prosrc), 256)) OVER (ROWS UNBOUNDED PRECEDING) <= 2097152::@int8 AS fits FROM bodies
)
SELECT text, NULL::@text, @encode(@convert_to(@getdatabaseencoding(), 'SQL_ASCII'), 'hex') FROM state
UNION ALL
SELECT copies::@text, @encode(@convert_to(path, @getdatabaseencoding()), 'hex'),
  @encode(@convert_to(prosrc, @getdatabaseencoding()), 'hex')
FROM counted WHERE fits
UNION ALL
SELECT NULL, NULL, NULL WHERE EXISTS (SELECT FROM counted WHERE NOT fits)

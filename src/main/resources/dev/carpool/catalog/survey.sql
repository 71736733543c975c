-- The bodies of the users' routines that may read or reset a setting, after a row that stands for the
-- state of all routines. If that is as it was last time, the bodies are left out. Written by the rules
-- of facts.sql, and cut like it, at two megabytes. Then the policies' calls of current_setting.
WITH state AS MATERIALIZED (
  SELECT @concat(@count(*), ':', @sum(@hashtext(@concat(xmin, ctid)))) AS text
  FROM @pg_proc WHERE oid >= 16384::@oid
),
bodies AS (
  SELECT DISTINCT prolang, prosrc, @octet_length(prosrc) AS size
  FROM @pg_proc p
  WHERE (SELECT text FROM state) <> (SELECT $1::@text) AND oid >= 16384::@oid
    AND @lower(prosrc COLLATE @"C") ~ 'reset|set_config|current_setting|set[^;]+(default|zone +local)'
    AND NOT EXISTS (
      SELECT FROM @pg_depend
      WHERE classid = '@pg_proc'::@regclass::@oid AND objid = p.oid AND deptype = 'e' OFFSET 0)
),
counted AS (
  SELECT *, @sum(@int4pl(size, 256)) OVER (ORDER BY turn, size ROWS UNBOUNDED PRECEDING) AS total
  FROM (SELECT *, @row_number() OVER (PARTITION BY size) AS turn FROM bodies) b
)
SELECT text, NULL::@text, @encode(@convert_to(@getdatabaseencoding(), 'SQL_ASCII'), 'hex') FROM state
UNION ALL
SELECT NULL::@text, (SELECT lanname::@text FROM @pg_language WHERE oid = prolang),
  @encode(@convert_to(prosrc, @getdatabaseencoding()), 'hex')
FROM counted WHERE total <= 2097152::@int8
UNION ALL
(SELECT DISTINCT 'policy', NULL::@text, @substring(@left(piece, 1000), ' :args [(][^}]*[}]')
 FROM @pg_policy, @unnest(@string_to_array(@concat(polqual, ' ', polwithcheck), ' :funcid ')) AS piece
 WHERE (SELECT text FROM state) <> (SELECT $1::@text) AND @left(piece, 5) = ANY ('{"2077 ","3294 "}')
 LIMIT 1000)

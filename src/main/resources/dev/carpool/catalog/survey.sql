-- The users' code that may read or reset a setting, after a row that stands for its state. If that is
-- as it was last time, the rest is left out. A row is a routine's body, or a stored call of a function.
-- Written by the rules of facts.sql. A row without a text means that two megabytes were not enough.
WITH
#stored.sql
,
code (function, language, source) AS (
  SELECT NULL, (SELECT lanname::@text FROM @pg_language WHERE oid = prolang), prosrc
  FROM @pg_proc p
  WHERE (SELECT text FROM state) <> (SELECT $1::@text) AND oid >= 16384::@oid
    AND @lower(prosrc COLLATE @"C") ~ 'reset|set_config|current_setting|set[^;]+(default|zone +local)'
    AND NOT EXISTS (
      SELECT FROM @pg_depend
      WHERE classid = '@pg_proc'::@regclass::@oid AND objid = p.oid AND deptype = 'e' OFFSET 0)
  UNION
  SELECT 'current_setting', NULL, coalesce(@substring(@left(piece, 1000), ' :args [(][^}]*[}]'), ' :args (')
  FROM trees, @unnest(@string_to_array(tree, ' :funcid ')) AS piece
  WHERE @left(piece, 5) = ANY ('{"2077 ","3294 "}')
  UNION
  SELECT 'set_config', NULL, tree FROM trees WHERE @strpos(tree, ' :funcid 2078 ') > 0
),
counted AS MATERIALIZED (
  SELECT *, @sum(@int4pl(size, 256)) OVER (ORDER BY turn, size ROWS UNBOUNDED PRECEDING) <= 2097152::@int8 AS fits
  FROM (SELECT *, @octet_length(source) AS size, @row_number() OVER (PARTITION BY @octet_length(source)) AS turn FROM code) c
)
SELECT text, NULL::@text, @encode(@convert_to(@getdatabaseencoding(), 'SQL_ASCII'), 'hex') FROM state
UNION ALL
SELECT function, language, @encode(@convert_to(source, @getdatabaseencoding()), 'hex') FROM counted WHERE fits
UNION ALL
SELECT NULL, NULL, NULL WHERE EXISTS (SELECT FROM counted WHERE NOT fits)

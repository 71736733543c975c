-- The facts about a name that stands for all the users' types and tables, in place of declarations that
-- were not read. Written by the rules of facts.sql. The lines of the fixed types are keyed by column,
-- so that a new column contradicts none. If there are too many, one line stands for them all.
WITH
#asked.sql
types AS MATERIALIZED (
  SELECT typname, typnamespace, @hashtext(@concat(typname, '.', attname)) AS name, attnum,
    @hashtext(CASE WHEN typrelid = 0::@oid THEN t.oid::@text
      ELSE @concat_ws(' ', typnamespace, atttypid, atttypmod, attcollation) END) AS type
  FROM @pg_type t
    LEFT JOIN @pg_class c ON c.oid = typrelid
    LEFT JOIN @pg_attribute ON attrelid = typrelid AND attnum > 0::@int2
  WHERE t.oid >= 16384::@oid AND typelem = 0::@oid AND coalesce(relpersistence <> 't' AND NOT relispartition, true)
),
total AS (SELECT @count(*), @int8pl(1, coalesce(@sum(@hashtext(@concat_ws(' ', name, attnum, type))), 0)) AS hash FROM types),
facts (n, kind, subject, detail) AS (
  SELECT 0::@int8, 'encoding', @getdatabaseencoding()::@text COLLATE @"C", NULL::@text COLLATE @"C"
  UNION ALL
  SELECT n, 'layout', NULL, hash::@text FROM asked, total
  UNION ALL
  SELECT n, 'copies', NULL, '2' FROM asked
  WHERE use = 'd' AND EXISTS (SELECT FROM types GROUP BY typname HAVING @min(typnamespace) <> @max(typnamespace))
  UNION ALL
  SELECT n, 'fixed', NULL, CASE WHEN count > 20000::@int8 THEN @concat(hash, ' *') ELSE @concat_ws(@chr(10), '0 *', (
    SELECT @string_agg(@concat(type, ' ', name), @chr(10) ORDER BY name, type) FROM types)) END
  FROM asked, total WHERE use = 'f'
),
#answer.sql

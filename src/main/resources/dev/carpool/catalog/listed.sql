-- What survey.sql gives, for a role that may not read the catalogs: the routines that it may execute,
-- and so all that a policy, rule, cast or operator can call for it. Written by the rules of facts.sql.
WITH texts AS MATERIALIZED (
  SELECT @lower(external_language::@text) AS language,
    @pg_get_functiondef(@substring(specific_name::@text, '[0-9]+$')::@oid) AS text
  FROM information_schema.routines
  WHERE routine_schema::@text <> ALL ('{pg_catalog,information_schema}')
    AND external_language::@text <> ALL ('{C,INTERNAL}') AND routine_type IS NOT NULL
),
code AS MATERIALIZED (
  SELECT DISTINCT language, CASE WHEN tag IS NOT NULL THEN @split_part(text, tag, 2) ELSE coalesce(
    @substring(text, 'BEGIN ATOMIC(.*)END[[:space:]]*$'), @concat('SELECT ', @substring(text, '[[:space:]]RETURN (.*)'))) END AS source
  FROM (SELECT * FROM texts WHERE @lower(text COLLATE @"C") ~ 'set[^;]*[.]' OFFSET 0) t,
    @substring(text, '[$](?:function|procedure)x*[$]') AS tag
),
state AS MATERIALIZED (SELECT @concat(@count(*), ':', @sum(@hashtext(source))) AS text FROM code),
counted AS (
  SELECT *, @sum(@int4pl(@octet_length(source), 256)) OVER (ORDER BY @octet_length(source) ROWS UNBOUNDED PRECEDING) AS bytes
  FROM code WHERE (SELECT text FROM state) <> (SELECT $1::@text)
)
SELECT text, NULL::@text, @encode(@convert_to(@getdatabaseencoding(), 'SQL_ASCII'), 'hex') FROM state
UNION ALL
SELECT NULL, language, @encode(@convert_to(source, @getdatabaseencoding()), 'hex') FROM counted WHERE bytes <= 2097152::@int8

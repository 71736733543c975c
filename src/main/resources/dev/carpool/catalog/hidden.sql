-- What a role that may not read the catalogs can still learn of a list of names: the definitions of
-- routines and views, and a table's triggers and defaults. Written by the rules of facts.sql. The lines
-- that start with a question mark are left out if the information schema is hidden too.
WITH
#asked.sql
wanted AS MATERIALIZED (
  SELECT n, use, @convert_from(@decode(hex, 'hex'), 'UTF8')::@name AS name FROM asked
  WHERE form = 'a' OR (form = 'u' AND @getdatabaseencoding() = 'UTF8')
),
schemas (name) AS MATERIALIZED (
  SELECT name FROM (
    SELECT @regexp_split_to_table(@concat(reset_val, ',public,', session_user), '[ ,"]+')
    FROM @pg_show_all_settings() WHERE name = 'search_path'
?   UNION SELECT schema_name::@text FROM information_schema.schemata
  ) s (name)
  WHERE CASE WHEN name ~ '^(pg_|information_schema$|$)' THEN false
    ELSE @has_schema_privilege(@to_regnamespace(@quote_ident(name))::@oid, 'USAGE') END
),
-- A trigger's routine is often one that the role may not execute, and so is not listed.
routines (n, oid) AS MATERIALIZED (
  SELECT n, @to_regproc(@format('%I.%I', s.name, w.name))::@oid FROM wanted w, schemas s WHERE use = ANY ('{c,a}')
? UNION
? SELECT n, @substring(specific_name::@text, '[0-9]+$')::@oid FROM wanted, LATERAL (
?   SELECT specific_name FROM information_schema.routines WHERE routine_name::@name = name OFFSET 0) r
? WHERE use = ANY ('{c,a}')
),
texts AS MATERIALIZED (
  SELECT n, @pg_get_functiondef(oid) AS text FROM routines
  WHERE CASE WHEN oid >= 16384::@oid THEN (@pg_identify_object(1255, oid, 0)).type = ANY ('{function,procedure}') END
),
-- A body is between two tags, unless it is in standard SQL.
definitions AS MATERIALIZED (
  SELECT n, CASE WHEN tag IS NULL THEN text ELSE @split_part(text, tag, 1) END AS head,
    CASE WHEN tag IS NOT NULL THEN @split_part(text, tag, 2) ELSE coalesce(
      @substring(text, 'BEGIN ATOMIC(.*)END[[:space:]]*$'), @concat('SELECT ', @substring(text, '[[:space:]]RETURN (.*)'))) END AS body
  FROM texts, @substring(text, '[$](?:function|procedure)x*[$]') AS tag
),
facts (n, kind, subject, detail) AS (
  SELECT 0::@int8, 'encoding', @getdatabaseencoding()::@text COLLATE @"C", NULL::@text COLLATE @"C"
  UNION
  SELECT n, 'hidden', NULL, NULL FROM asked
  UNION
  SELECT n, 'routine', body, @concat_ws(' ', CASE WHEN head ~ ' IMMUTABLE' THEN 'i' ELSE 'v' END, false,
    head ~ ' LANGUAGE c[[:space:]]', head ~ ' SET search_path TO [^$]*$', head ~ ' SECURITY DEFINER',
    coalesce(@substring(head, ' LANGUAGE ([a-z]+)'), 'other'), @substring(head, 'libdir/([-a-z0-9_.]*)'))
  FROM definitions
  UNION
  SELECT n, 'configures', entry[1], '' FROM definitions, @regexp_matches(head, ' SET "?([^ "]+)"? TO ', 'g') entry
  UNION
  SELECT n, 'sql', @pg_get_viewdef(@to_regclass(@format('%I.%I', s.name, w.name))::@oid), NULL
  FROM wanted w, schemas s WHERE use = 'r' AND @has_table_privilege('@pg_rewrite', 'SELECT')
  UNION
  -- Any word of a declaration that is not PostgreSQL's own may be any type.
  SELECT n, 'uses', '*', use FROM wanted
  WHERE use = ANY ('{d,f}') AND name <> ALL (@string_to_array(@concat('int integer smallint bigint boolean real ',
      'double precision decimal float character varying with without zone array constant not null collate alias for'), ' ')::@name[])
    AND @to_regtype(@format('@%I', name)) IS NULL
? UNION
? SELECT n, 'sql', @regexp_replace(action_statement::@text, '^EXECUTE [A-Z]+', 'SELECT'), NULL FROM wanted, LATERAL (
?   SELECT action_statement FROM information_schema.triggers WHERE event_object_table::@name = name OFFSET 0) t
? WHERE use = ANY ('{i,m}')
? UNION
? SELECT n, 'sql', @concat('SELECT ', column_default), NULL FROM wanted, LATERAL (
?   SELECT column_default FROM information_schema.columns WHERE table_name::@name = name OFFSET 0) c
? WHERE use = 'i' AND column_default IS NOT NULL
),
#answer.sql

-- What each of a list of names reaches in one step. Rows are (position in the list, kind of fact,
-- subject, detail), up to a megabyte in all. A last row, of kind "cut", has the first name that lacks some.
--
-- It runs under a client's settings, so nothing may depend on them. When it is loaded, "@" becomes
-- "pg_catalog." and each operator between spaces is qualified, which gives them all one precedence.
-- Do not use IN, LIKE, NULLIF, USING or a CASE with an operand: they look operators up by path.
-- Names and bodies travel as the hex of their bytes in the server's encoding.
--
-- Expressions are read as stored trees, because deparsing them would wait for table locks. Each
-- OFFSET 0 keeps a look-up on its index, whatever the statistics of the catalogs say. Objects with
-- OIDs from 16384 up are the users' own.
WITH RECURSIVE
#asked.sql
wanted AS (
  SELECT n, use, @convert_from(@decode(hex, 'hex'), 'UTF8')::@name AS name, schemas, field
  FROM asked
  WHERE form = 'a' OR (form = 'u' AND @getdatabaseencoding() = 'UTF8')
  UNION ALL
  SELECT n, use, name, schemas, ''
  FROM asked, (
    SELECT relname FROM @pg_class WHERE relname ~ '[^ -~]'
    UNION SELECT typname FROM @pg_type WHERE typname ~ '[^ -~]'
    UNION SELECT proname FROM @pg_proc WHERE proname ~ '[^ -~]'
  ) AS every (name)
  WHERE form = 'x' AND EXISTS (SELECT FROM asked WHERE form = 'x')
),
relations AS (
  SELECT w.n, w.use, c.*
  FROM wanted w, LATERAL (
    SELECT oid, relkind, relpersistence, relhasrules, relhastriggers, relrowsecurity, relhassubclass
    FROM @pg_class WHERE relname = w.name AND relkind <> 'i' AND relkind <> 'I'
      AND coalesce(relnamespace = ANY (w.schemas), true) OFFSET 0) c
  WHERE w.use = ANY ('{r,i,m,s}')
  UNION
  SELECT r.n, r.use, c.*
  FROM relations r,
    LATERAL (SELECT inhrelid FROM @pg_inherits WHERE inhparent = r.oid OFFSET 0) i,
    LATERAL (
      SELECT oid, relkind, relpersistence, relhasrules, relhastriggers, relrowsecurity, relhassubclass
      FROM @pg_class WHERE oid = i.inhrelid OFFSET 0) c
  WHERE r.relhassubclass
),
written AS (SELECT * FROM relations WHERE use = 'i' OR use = 'm'),
triggers AS (
  SELECT r.n, r.use, t.*
  FROM written r, LATERAL (
    SELECT oid, tgfoid, tgqual, tgisinternal, tgconstrrelid, tgdeferrable FROM @pg_trigger
    -- An UPDATE that moves a row between partitions fires INSERT triggers too.
    WHERE tgrelid = r.oid AND (r.use = 'm' OR (tgtype & 4::@int2) <> 0) OFFSET 0) t
  WHERE r.relhastriggers
),
user_types AS (
  SELECT w.n, w.use, t.*
  FROM wanted w, LATERAL (
    SELECT oid, typtype, typdefaultbin FROM @pg_type
    WHERE typname = w.name AND oid >= 16384::@oid OFFSET 0) t
  WHERE w.use = 'r' OR w.use = 'i'
),
user_casts AS MATERIALIZED (
  SELECT castsource, casttarget, castfunc FROM @pg_cast
  WHERE oid >= 16384::@oid AND castfunc <> 0::@oid
),
user_operators AS (
  SELECT w.n, o.*
  FROM wanted w, LATERAL (
    SELECT oid, oprcode, oprcom, oprnegate FROM @pg_operator
    WHERE oprname = w.name AND oid >= 16384::@oid OFFSET 0) o
  WHERE w.use = 'o'
),
routines AS (
  SELECT w.n, p.*
  FROM wanted w, LATERAL (
    SELECT oid, proname, pronamespace, proconfig, prokind, prolang, provolatile, proparallel, prosrc, probin, proargdefaults, prosecdef,
      2281::@oid = ANY (proargtypes) AS supports,
      -- PostgreSQL 13 has no such column.
      CASE WHEN prosrc = '' AND oid >= 16384::@oid
        THEN @jsonb_object_field_text(@to_jsonb(p.*), 'prosqlbody') END AS body
    FROM @pg_proc p
    WHERE proname = w.name AND coalesce(pronamespace = ANY (w.schemas), true)
      AND (w.use = 'c' OR (pronargs >= 1 AND (pronargs - pronargdefaults) <= 1)) OFFSET 0) p
  WHERE w.use = 'c' OR w.use = 'a'
),
-- Objects whose expressions run, with the use that passes on to the relations and types they name.
parts (n, use, class, oid, tree) AS (
  SELECT n, CASE WHEN use = 'i' THEN use ELSE 'r' END, '@pg_class'::@regclass, oid, NULL::@text
  FROM relations WHERE oid >= 16384::@oid AND (use = 'r' OR use = 'i')
  UNION ALL
  SELECT r.n, CASE WHEN r.relkind = 'v' THEN r.use ELSE 'r' END, '@pg_rewrite'::@regclass, x.*
  FROM relations r, LATERAL (
    SELECT oid, @concat(ev_action, ' ', ev_qual) FROM @pg_rewrite
    WHERE ev_class = r.oid AND CASE
      WHEN ev_type <> '1' THEN r.use <> 'r' AND oid >= 16384::@oid
      ELSE r.relkind = 'v' OR r.use = 'm' END OFFSET 0) x
  WHERE r.relhasrules
  UNION ALL
  SELECT r.n, 'r', '@pg_policy'::@regclass, x.*
  FROM relations r, LATERAL (
    SELECT oid, @concat(polqual, ' ', CASE WHEN r.use <> 'r' THEN polwithcheck END) FROM @pg_policy
    -- SELECT FOR UPDATE applies the UPDATE policies.
    WHERE polrelid = r.oid AND (r.use <> 'r' OR polcmd = ANY ('{r,w,*}')) OFFSET 0) x
  WHERE r.relrowsecurity
  UNION ALL
  SELECT r.n, 'r', '@pg_class'::@regclass, r.oid, x.partexprs::@text
  FROM relations r, LATERAL (
    SELECT partexprs FROM @pg_partitioned_table WHERE partrelid = r.oid OFFSET 0) x
  WHERE r.relkind = 'p'
  UNION ALL
  SELECT r.n, 'r', '@pg_attrdef'::@regclass, x.*
  FROM written r, LATERAL (
    SELECT oid, adbin::@text FROM @pg_attrdef
    WHERE adrelid = r.oid AND (r.use = 'i' OR (
      SELECT attgenerated <> '' FROM @pg_attribute WHERE attrelid = adrelid AND attnum = adnum))
    OFFSET 0) x
  UNION ALL
  SELECT r.n, 'r', '@pg_constraint'::@regclass, x.*
  FROM written r, LATERAL (
    SELECT oid, conbin::@text FROM @pg_constraint
    WHERE conrelid = r.oid AND (contype = 'c' OR contype = 'x') OFFSET 0) x
  UNION ALL
  SELECT r.n, 'r', '@pg_class'::@regclass, x.*
  FROM written r, LATERAL (
    SELECT indexrelid, @concat(indexprs, ' ', indpred) FROM @pg_index
    WHERE indrelid = r.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL) OFFSET 0) x
  UNION ALL
  SELECT n, 'r', '@pg_trigger'::@regclass, oid, tgqual::@text FROM triggers WHERE tgqual IS NOT NULL
  UNION ALL
  SELECT n, use, '@pg_type'::@regclass, oid, CASE WHEN use = 'i' THEN typdefaultbin::@text END
  FROM user_types WHERE typtype <> 'c'
  UNION ALL
  SELECT t.n, 'r', '@pg_constraint'::@regclass, x.*
  FROM user_types t, LATERAL (
    SELECT oid, conbin::@text FROM @pg_constraint WHERE contypid = t.oid OFFSET 0) x
  WHERE t.typtype = 'd' AND t.use = 'r'
  UNION ALL
  SELECT n, 'r', '@pg_operator'::@regclass, oid, NULL FROM user_operators
  UNION ALL
  SELECT n, 'r', '@pg_proc'::@regclass, oid, @concat(proargdefaults, ' ', body)
  FROM routines WHERE oid >= 16384::@oid
),
-- Command type 1 is SELECT. Regular expressions are too slow for these long texts.
marked AS MATERIALIZED (
  SELECT *, @strpos(@replace(tree, ':commandType 1 ', ''), ':commandType ') > 0 AS writes FROM parts
),
-- PostgreSQL records what an object uses, except for what is built in.
needs AS (
  SELECT DISTINCT p.n, d.refclassid::@regclass AS class, d.refobjid AS oid,
    CASE WHEN p.writes THEN 'w' ELSE p.use END AS use
  FROM marked p, LATERAL (
    SELECT refclassid, refobjid FROM @pg_depend
    WHERE classid = p.class::@oid AND objid = p.oid AND refclassid <> '@pg_namespace'::@regclass::@oid
    OFFSET 0) d
),
trees AS (SELECT DISTINCT n, tree FROM parts WHERE tree IS NOT NULL),
-- Each function that is called, with as much of the call as tells its first argument.
calls (n, oid, call) AS (
  SELECT t.n, f.oid, CASE
      WHEN f.oid = 2078::@oid THEN t.tree
      WHEN f.oid = ANY ('{2077,3294}') THEN @left(piece, 1000)
      WHEN f.oid = ANY ('{1574,1576,1765}') THEN @left(piece, 150) END
  FROM trees t, @unnest((@string_to_array(t.tree, ' :funcid '))[2:]) AS piece,
    LATERAL (SELECT @substring(@left(piece, 10), '^[0-9]+')::@oid OFFSET 0) f (oid)
  UNION
  SELECT n, oid, NULL FROM needs WHERE class::@oid = '@pg_proc'::@regclass::@oid
  UNION
  -- Up to PostgreSQL 14, a partition's copy of a trigger is marked internal.
  SELECT n, tgfoid, NULL FROM triggers WHERE NOT tgisinternal OR tgfoid >= 16384::@oid
  UNION
  SELECT n, oprcode::@oid, NULL FROM user_operators
  UNION
  SELECT t.n, c.castfunc, NULL
  FROM user_types t, user_casts c WHERE t.use = 'r' AND (c.castsource = t.oid OR c.casttarget = t.oid)
  UNION
  SELECT w.n, c.castfunc, NULL
  FROM wanted w, user_casts c
  WHERE w.use = 'k' AND c.castsource < 16384::@oid AND c.casttarget < 16384::@oid
  UNION
  SELECT t.n, x.amproc::@oid, NULL
  FROM user_types t JOIN @pg_amproc x ON x.amproclefttype = t.oid
  WHERE t.use = 'r' AND x.oid >= 16384::@oid
  UNION
  SELECT p.n, x.step::@oid, NULL
  FROM routines p, LATERAL (
    SELECT @unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn])
    FROM @pg_aggregate WHERE aggfnoid::@oid = p.oid OFFSET 0) x (step)
  WHERE p.prokind = 'a' AND p.oid >= 16384::@oid
  UNION
  SELECT w.n, x.evtfoid, NULL
  FROM wanted w, @pg_event_trigger x WHERE w.use = 'e' AND x.evtenabled <> 'D' AND x.evtevent <> 'login'
),
callees AS (
  SELECT c.n, c.oid, c.call, p.*
  FROM calls c, LATERAL (
    SELECT proname, provolatile, proparallel FROM @pg_proc WHERE oid = c.oid OFFSET 0) p
),
sequences (n, kind, oid, relpersistence) AS (
  SELECT d.n, 'sequence', d.oid, c.relpersistence
  FROM needs d, LATERAL (
    SELECT relpersistence FROM @pg_class WHERE oid = d.oid AND relkind = 'S' OFFSET 0) c
  WHERE d.class::@oid = '@pg_class'::@regclass::@oid
  UNION ALL
  SELECT n, 'sequence', oid, relpersistence FROM relations WHERE use = 's' AND relkind = 'S'
  UNION ALL
  SELECT r.n, 'identity', d.objid, c.relpersistence
  FROM written r,
    LATERAL (
      SELECT objid FROM @pg_depend
      WHERE refclassid = '@pg_class'::@regclass::@oid AND refobjid = r.oid AND refobjsubid > 0
        AND classid = '@pg_class'::@regclass::@oid AND deptype = 'i' OFFSET 0) d,
    LATERAL (SELECT relpersistence FROM @pg_class WHERE oid = d.objid AND relkind = 'S' OFFSET 0) c
  WHERE r.use = 'i'
),
facts (n, kind, subject, detail) AS (
  SELECT 0::@int8, 'encoding', @getdatabaseencoding()::@text COLLATE @"C", NULL::@text COLLATE @"C"
  UNION
  -- A name that was asked for in some schemas leads to each relation in its own.
  SELECT d.n, 'uses', c.relname::@text, @concat(d.use, CASE
      WHEN d.n = ANY ((SELECT @array_agg(n) FROM asked WHERE schemas IS NOT NULL)::@int8[]) THEN c.relnamespace END)
  FROM needs d, LATERAL (
    SELECT relname, relnamespace FROM @pg_class WHERE oid = d.oid AND relkind <> 'S' OFFSET 0) c
  WHERE d.class::@oid = '@pg_class'::@regclass::@oid
  UNION
  SELECT d.n, 'uses', t.typname::@text, CASE WHEN d.use = 'i' THEN d.use ELSE 'r' END
  FROM needs d, LATERAL (SELECT typname FROM @pg_type WHERE oid = d.oid OFFSET 0) t
  WHERE d.class::@oid = '@pg_type'::@regclass::@oid
  UNION
  SELECT d.n, 'uses', o.oprname::@text, 'o'
  FROM (
    SELECT n, oid FROM needs WHERE class::@oid = '@pg_operator'::@regclass::@oid
    UNION ALL SELECT n, @unnest(ARRAY[oprcom, oprnegate]) FROM user_operators
  ) d, LATERAL (SELECT oprname FROM @pg_operator WHERE oid = d.oid OFFSET 0) o
  UNION
  -- A foreign key that cascades or sets null modifies its own table; one that sets defaults uses them.
  SELECT t.n, 'uses', c.relname::@text, CASE WHEN t.tgfoid >= 1652::@oid THEN 'w' ELSE 'm' END
  FROM triggers t, LATERAL (SELECT relname FROM @pg_class WHERE oid = t.tgconstrrelid OFFSET 0) c
  WHERE t.tgfoid = ANY ('{1646,1647,1650,1651,1652,1653}')
  UNION
  SELECT n, 'uses', proname::@text, 'c' FROM callees WHERE oid >= 16384::@oid
  UNION
  SELECT n, 'calls', proname::@text, call FROM callees WHERE oid < 16384::@oid
  UNION
  SELECT n, 'volatile', proname::@text, NULL
  FROM (
    SELECT n, oid, proname, provolatile, proparallel FROM callees
    UNION ALL SELECT n, oid, proname, provolatile, proparallel FROM routines WHERE NOT supports
  ) p
  WHERE oid < 16384::@oid AND (provolatile = 'v' OR proparallel <> 's')
  UNION
  SELECT p.n, 'routine', p.prosrc, @concat_ws(' ', p.provolatile, p.supports, EXISTS (
      SELECT FROM @pg_depend WHERE refclassid = '@pg_proc'::@regclass::@oid AND refobjid = p.oid
        AND classid = ANY (ARRAY['@pg_operator', '@pg_cast', '@pg_type', '@pg_amproc']::@regclass[]::@oid[])
      UNION ALL
      SELECT FROM @pg_depend WHERE classid = '@pg_proc'::@regclass::@oid AND objid = p.oid
        AND deptype = 'e' AND p.provolatile = 'i'),
    coalesce(@array_to_string(p.proconfig, '|') ~ '(^|[|])search_path=[^$|]*([|]|$)', false), p.prosecdef,
    (SELECT @regexp_replace(lanname::@text, '[^a-z]', '?', 'g') FROM @pg_language WHERE oid = p.prolang),
    @substring(p.probin, '[-a-z0-9_.]*$'))
  FROM routines p WHERE p.oid >= 16384::@oid AND p.prokind <> 'a'
  UNION
  SELECT n, kind, NULL, CASE WHEN relpersistence <> 't' THEN oid::@text END FROM sequences
  UNION
  SELECT n, 'copies', NULL, @count(DISTINCT pronamespace)::@text FROM routines WHERE oid >= 16384::@oid GROUP BY n
  UNION
  SELECT w.n, 'copies', NULL, @count(*)::@text
  FROM wanted w, LATERAL (SELECT oid FROM @pg_type WHERE typname = w.name AND oid >= 16384::@oid OFFSET 0) t
  WHERE w.use = 'd' GROUP BY w.n
  UNION
  SELECT w.n, 'layout', NULL, @sum(@hashtext(@concat_ws(' ', t.oid, a.attname, a.atttypid, a.atttypmod)))::@text
  FROM wanted w
    CROSS JOIN LATERAL (SELECT oid, typrelid FROM @pg_type WHERE typname = w.name AND oid >= 16384::@oid OFFSET 0) t
    LEFT JOIN LATERAL (
      SELECT attname, atttypid, atttypmod FROM @pg_attribute WHERE attrelid = t.typrelid AND attnum > 0::@int2 OFFSET 0) a ON true
  WHERE w.use = 'd' GROUP BY w.n
  UNION
  SELECT w.n, 'fixed', NULL, @string_agg(@concat(@hashtext(t.type), ' ', s.nspname), @chr(10) ORDER BY s.nspname, t.type)
  FROM wanted w, LATERAL (
    -- PL/pgSQL follows changes to a composite type by itself.
    SELECT typnamespace, CASE WHEN typrelid = 0::@oid THEN oid::@text ELSE (
      SELECT @string_agg(@concat_ws(' ', atttypid, atttypmod, attcollation), ' ' ORDER BY attnum) FROM @pg_attribute
      WHERE attrelid = typrelid AND attnum > 0::@int2
        AND (w.field = '' OR w.field = @encode(@convert_to(attname::@text, @getdatabaseencoding()), 'hex'))) END
    FROM @pg_type WHERE typname = w.name AND oid >= 16384::@oid OFFSET 0) t (namespace, type),
    LATERAL (SELECT nspname FROM @pg_namespace WHERE oid = t.namespace OFFSET 0) s
  WHERE w.use = 'f' AND t.type IS NOT NULL GROUP BY w.n
  UNION
  SELECT n, 'configures', @split_part(entry, '=', 1), CASE WHEN entry ~ '^search_path='::@text THEN entry END
  FROM routines, @unnest(proconfig) entry
  UNION
  SELECT s.n, 'cached', NULL, NULL
  FROM sequences s, LATERAL (SELECT FROM @pg_sequence WHERE seqrelid = s.oid AND seqcache > 1::@int8 OFFSET 0) c
  UNION
  SELECT n, 'foreign', NULL, NULL FROM relations WHERE relkind = 'f'
  UNION
  SELECT n, 'local', NULL, NULL FROM relations
  WHERE relpersistence = 'u' OR relkind = 'S'
    OR (oid < 16384::@oid AND (SELECT relnamespace = 11::@oid FROM @pg_class c WHERE c.oid = relations.oid))
  UNION
  SELECT n, 'local', NULL, NULL FROM sequences
  UNION
  SELECT n, 'clock', NULL, NULL FROM trees
  WHERE CASE WHEN @strpos(tree, '{SQLVALUEFUNCTION ') > 0 THEN tree ~ 'SQLVALUEFUNCTION :op [0-8] '::@text END
  UNION
  SELECT n, 'system', NULL, NULL FROM written WHERE oid < 16384::@oid AND relkind = 'r'
  UNION
  SELECT n, 'locks', NULL, NULL FROM trees WHERE @strpos(tree, ':hasForUpdate true ') > 0
  UNION
  SELECT n, 'defers', NULL, NULL FROM triggers WHERE tgdeferrable
  UNION
  SELECT n, 'notifies', NULL, NULL FROM marked WHERE writes AND @strpos(tree, '{NOTIFY') > 0
  UNION
  SELECT n, 'writes', NULL, NULL FROM marked WHERE writes
),
#answer.sql

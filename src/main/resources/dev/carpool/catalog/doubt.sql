-- False if reading the name w.name reaches nothing at all: every relation of that name is a user's
-- ordinary table with columns of built-in types. This is the usual case, and starting the plan of
-- facts.sql costs far more. Written by the rules of that file.
EXISTS (
    SELECT FROM @pg_class c
    WHERE relname = w.name AND (
      relkind <> 'r' OR oid < 16384::@oid OR relhasrules OR relrowsecurity OR relhassubclass
      OR relpersistence = 'u'
      OR EXISTS (
        SELECT FROM @pg_depend
        WHERE classid = '@pg_class'::@regclass::@oid AND objid = c.oid
          AND refclassid <> '@pg_namespace'::@regclass::@oid OFFSET 0))
    OFFSET 0)
  OR EXISTS (
    SELECT FROM @pg_type t
    WHERE typname = w.name AND oid >= 16384::@oid AND (
      typtype <> 'c'
      OR EXISTS (
        SELECT FROM @pg_depend
        WHERE refclassid = '@pg_type'::@regclass::@oid AND refobjid = t.oid
          AND classid <> '@pg_type'::@regclass::@oid OFFSET 0))
    OFFSET 0)

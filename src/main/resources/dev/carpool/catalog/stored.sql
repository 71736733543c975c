-- The state of the users' code, and unless that is $1, its stored expressions that call a function.
state AS MATERIALIZED (
  SELECT @concat(@count(*), ':', @sum(@hashtext(@concat(xmin, ctid)))) AS text
  FROM (
    SELECT xmin, ctid FROM @pg_proc WHERE oid >= 16384::@oid
    UNION ALL SELECT xmin, ctid FROM @pg_rewrite WHERE oid >= 16384::@oid
    UNION ALL SELECT xmin, ctid FROM @pg_attrdef
    UNION ALL SELECT xmin, ctid FROM @pg_policy
    UNION ALL SELECT xmin, ctid FROM @pg_constraint WHERE conbin IS NOT NULL
    UNION ALL SELECT xmin, ctid FROM @pg_trigger WHERE tgqual IS NOT NULL
    UNION ALL SELECT xmin, ctid FROM @pg_type WHERE typdefaultbin IS NOT NULL) objects
),
trees (tree) AS MATERIALIZED (
  SELECT tree FROM (
    SELECT @concat(proargdefaults, ' ', CASE WHEN prosrc = '' THEN @jsonb_object_field_text(@to_jsonb(p.*), 'prosqlbody') END)
    FROM @pg_proc p WHERE oid >= 16384::@oid AND (prosrc = '' OR proargdefaults IS NOT NULL)
    UNION ALL SELECT @concat(ev_action, ' ', ev_qual) FROM @pg_rewrite WHERE oid >= 16384::@oid
    UNION ALL SELECT adbin::@text FROM @pg_attrdef
    UNION ALL SELECT @concat(polqual, ' ', polwithcheck) FROM @pg_policy
    UNION ALL SELECT conbin::@text FROM @pg_constraint WHERE conbin IS NOT NULL
    UNION ALL SELECT tgqual::@text FROM @pg_trigger WHERE tgqual IS NOT NULL
    UNION ALL SELECT typdefaultbin::@text FROM @pg_type WHERE typdefaultbin IS NOT NULL) stored (tree)
  WHERE (SELECT text FROM state) <> (SELECT $1::@text) AND @strpos(tree, ' :funcid ') > 0
)

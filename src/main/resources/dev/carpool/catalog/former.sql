-- The OIDs of the schemas that may have been on the search path during a transaction, though they are
-- not now, and the $1 for later transactions. Those are the schemas that the path names, whatever the
-- role's rights, and the last few to be altered since transaction ID $1, as a rename does. A schema that
-- holds nothing older than its own row is merely new. Written by the rules of facts.sql.
SELECT @array_to_string(ARRAY(
    SELECT oid FROM @pg_namespace
    WHERE nspname::@text = ANY ((SELECT @regexp_split_to_array(
      @replace(@current_setting('search_path'), '$user', current_user::@text), '"?[ ]*,[ ]*"?|^"|"$'))::@text[])
    UNION (
      SELECT oid FROM @pg_namespace n
      WHERE CASE WHEN @age(xmin) >= 0 AND @age(xmin) <= (SELECT @age(($1::@int8 & 4294967295)::@text::@xid)) THEN EXISTS (
        SELECT FROM @pg_depend d
        WHERE refclassid = '@pg_namespace'::@regclass::@oid AND refobjid = n.oid AND @age(d.xmin) > @age(n.xmin) OFFSET 0) END
        AND oid >= 16384::@oid AND @left(nspname, 3) <> 'pg_'
      ORDER BY @age(xmin) LIMIT 8)), ' '),
  @txid_snapshot_xmin(@txid_current_snapshot())

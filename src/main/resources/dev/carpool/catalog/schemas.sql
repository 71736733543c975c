-- The OIDs of the schemas in which a text's names can be found: those on the search path, as the role
-- and its privileges make it, and those that are named by one of a list of words. A connection that
-- is not pinned has nothing in its temporary schema. Written by the rules of facts.sql.
SELECT @array_to_string(ARRAY(
  SELECT %s
  FROM @unnest(@array_cat(@current_schemas(true)::@text[], @string_to_array($1::@text, ' '))) AS name,
    LATERAL (SELECT @to_regnamespace(@quote_ident(name))::@oid OFFSET 0) s (oid)
  WHERE oid <> @pg_my_temp_schema()), ' ')

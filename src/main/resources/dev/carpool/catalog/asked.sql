-- The names that a look-up was given, as $1.
asked AS (
  -- An item is a use's letter, then a (ASCII), u (UTF-8) or x (any name but ASCII), then hex. After a
  -- colon come the schemas in which to look for relations and routines, if not in all. After
  -- another comes a column's name in hex, which is empty if it may be any.
  SELECT n, @substr(item, 1, 1) AS use, @substr(item, 2, 1) AS form,
    @substr(@split_part(item, ':', 1), 3) AS hex,
    CASE WHEN @split_part(item, ':', 2) <> '' THEN @string_to_array(@split_part(item, ':', 2), ' ')::@oid[] END AS schemas,
    (@string_to_array(item, ':'))[3] AS field
  FROM @unnest(@string_to_array((SELECT $1::@text), ',')) WITH ORDINALITY AS a (item, n)
),

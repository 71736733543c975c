-- Returns a row if doubt.sql, which stands in for #, holds for any of a list of ASCII names.
SELECT 1
FROM @unnest(@string_to_array((SELECT $1::@text), ',')) AS asked (hex),
  LATERAL (SELECT @convert_from(@decode(hex, 'hex'), 'UTF8')::@name OFFSET 0) w (name)
WHERE #
LIMIT 1

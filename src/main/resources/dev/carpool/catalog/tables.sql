-- The names of the next tables after a name, and whether doubt.sql, which stands in for #, holds.
SELECT @encode(@convert_to(name::@text, @getdatabaseencoding()), 'hex'), #
FROM (
  SELECT DISTINCT relname FROM (
    SELECT relname FROM @pg_class
    WHERE relname > (SELECT @convert_from(@decode($1::@text, 'hex'), @getdatabaseencoding())::@name) AND relkind = 'r'
    ORDER BY relname LIMIT 1024) page
  OFFSET 0) w (name)
ORDER BY name

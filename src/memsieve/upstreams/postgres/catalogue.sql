-- The relations, functions and operators that bear the names in $1, in every schema.
WITH wanted AS (
  SELECT ARRAY(SELECT pg_catalog.json_array_elements_text($1::pg_catalog.json))::pg_catalog.name[] AS names
), named AS NOT MATERIALIZED (
  SELECT c.oid, c.relname, pg_catalog.json_build_array(n.nspname, c.relname) AS name
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
), columns AS NOT MATERIALIZED (
  SELECT a.attrelid, a.attnum, pg_catalog.json_build_array(a.attname, t.typname, t.typcategory, (
    -- A table that is partitioned by time must have the time in its key, however unique its id is.
    SELECT COALESCE(pg_catalog.bool_and(EXISTS (
      SELECT FROM pg_catalog.pg_attribute k
      WHERE k.attrelid = indrelid AND k.attnum = ANY (indkey[0:indnkeyatts - 1]) AND k.attnum <> a.attnum
        AND k.atttypid <> ALL ('{date,timestamp,timestamptz}'::pg_catalog.regtype[]))), false)
    FROM pg_catalog.pg_index
    WHERE a.attname = 'id' AND indrelid = a.attrelid AND indisunique AND a.attnum = ANY (indkey))) AS col
  FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
  WHERE a.attnum > 0 AND NOT a.attisdropped
)
SELECT pg_catalog.json_build_object('relations', ARRAY(
  SELECT pg_catalog.json_build_object(
    'schema', n.nspname,
    'name', c.relname,
    'kind', c.relkind,
    'visible', pg_catalog.pg_table_is_visible(c.oid),
    'columns', ARRAY(SELECT col FROM columns WHERE attrelid = c.oid ORDER BY attnum),
    'parents', ARRAY(
      SELECT (SELECT name FROM named WHERE oid = inhparent) FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid),
    'children', ARRAY(
      SELECT (SELECT name FROM named WHERE oid = inhrelid) FROM pg_catalog.pg_inherits WHERE inhparent = c.oid),
    'cascades', ARRAY(
      SELECT (SELECT name FROM named WHERE oid = conrelid) FROM pg_catalog.pg_constraint
      WHERE confrelid = c.oid AND conrelid <> c.oid AND confdeltype = 'c'),
    'alters', ARRAY(
      SELECT (SELECT name FROM named WHERE oid = conrelid) FROM pg_catalog.pg_constraint
      WHERE confrelid = c.oid AND conrelid <> c.oid
        AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))),
    'triggers', ARRAY(
      SELECT (SELECT proname FROM pg_catalog.pg_proc WHERE oid = tgfoid) FROM pg_catalog.pg_trigger
      WHERE tgrelid = c.oid AND NOT tgisinternal),
    'reads', ARRAY(
      SELECT (SELECT name FROM named WHERE oid = m[1]::pg_catalog.oid)
      FROM pg_catalog.regexp_matches(r.tree, ':relid ([1-9][0-9]*)', 'g') m WHERE m[1]::pg_catalog.oid <> c.oid),
    'calls', ARRAY(
      SELECT (SELECT proname FROM pg_catalog.pg_proc WHERE oid = m[1]::pg_catalog.oid)
      FROM pg_catalog.regexp_matches(r.tree, '(?:funcid|fnoid) ([1-9][0-9]*)', 'g') m))
  FROM pg_catalog.pg_class c
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace,
  LATERAL (
    SELECT pg_catalog.string_agg(ev_action::pg_catalog.text, ' ') AS tree FROM pg_catalog.pg_rewrite
    WHERE ev_class = c.oid AND n.nspname NOT IN ('pg_catalog', 'information_schema')) r
  WHERE c.relname = ANY ((SELECT names FROM wanted)::pg_catalog.name[] || ARRAY(
      SELECT (SELECT relname FROM named WHERE oid = tgrelid) FROM pg_catalog.pg_trigger
      WHERE NOT tgisinternal AND '' = ANY ((SELECT names FROM wanted)::pg_catalog.name[])))
    AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 't', 'S') AND NOT pg_catalog.pg_is_other_temp_schema(n.oid)
), 'functions', ARRAY(
  SELECT pg_catalog.json_build_object(
    'schema', n.nspname,
    'name', f.name,
    'kind', p.prokind,
    'volatility', p.provolatile,
    'language', (SELECT lanname FROM pg_catalog.pg_language WHERE oid = p.prolang),
    'extension', (
      SELECT (SELECT extname FROM pg_catalog.pg_extension WHERE oid = refobjid) FROM pg_catalog.pg_depend
      WHERE classid = 'pg_catalog.pg_proc'::pg_catalog.regclass AND objid = p.oid AND deptype = 'e' LIMIT 1),
    'body', CASE WHEN n.nspname = 'pg_catalog' THEN ''
      WHEN p.prosqlbody IS NULL THEN p.prosrc ELSE pg_catalog.pg_get_function_sqlbody(p.oid) END,
    'columns', CASE WHEN p.proargmodes && '{o,b,t}' THEN ARRAY(
        SELECT (SELECT pg_catalog.json_build_array(p.proargnames[i], typname, typcategory)
                FROM pg_catalog.pg_type WHERE oid = p.proallargtypes[i])
        FROM pg_catalog.generate_subscripts(p.proargmodes, 1) i
        WHERE p.proargmodes[i] IN ('o', 'b', 't') AND p.proargnames[i] <> '' ORDER BY i)
      ELSE ARRAY(
        SELECT col FROM columns
        WHERE attrelid = (SELECT typrelid FROM pg_catalog.pg_type WHERE oid = p.prorettype) ORDER BY attnum)
      END)
  FROM (
    SELECT proname AS name, oid FROM pg_catalog.pg_proc
    WHERE proname = ANY ((SELECT names FROM wanted)::pg_catalog.name[])
    UNION ALL
    -- The server's own operators have lower numbers.
    SELECT oprname, oprcode::pg_catalog.oid FROM pg_catalog.pg_operator
    WHERE oprname = ANY ((SELECT names FROM wanted)::pg_catalog.name[]) AND oid >= 16384) f
  JOIN pg_catalog.pg_proc p ON p.oid = f.oid
  JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
))::pg_catalog.text

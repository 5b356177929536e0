sql <<'SQL'
DROP DATABASE IF EXISTS :"unfinished";
SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database
WHERE datname = :'name' AND shobj_description(oid, 'pg_database') = :'mark' \gexec
SELECT format('DROP ROLE %I', rolname) FROM pg_roles
WHERE rolname = :'name' AND shobj_description(oid, 'pg_authid') = :'mark' \gexec
SQL

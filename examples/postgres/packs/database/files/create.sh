strangers=$(sql <<'SQL'
SELECT 'the database ' || datname FROM pg_database
WHERE datname = :'name' AND shobj_description(oid, 'pg_database') IS DISTINCT FROM :'mark'
UNION ALL
SELECT 'the user ' || rolname FROM pg_roles
WHERE rolname = :'name' AND shobj_description(oid, 'pg_authid') IS DISTINCT FROM :'mark'
LIMIT 1
SQL
)
if [ "$strangers" ]; then
  echo "$strangers exists, and this resource did not create it" >&2
  exit 9
fi

sql <<'SQL'
-- The server would log a failed statement, with the password in it.
SET log_statement = 'none';
SET log_min_error_statement = 'panic';
\getenv password PASSWORD

BEGIN;
SELECT format('CREATE ROLE %I LOGIN', :'name') WHERE NOT EXISTS
  (SELECT FROM pg_roles WHERE rolname = :'name' AND shobj_description(oid, 'pg_authid') = :'mark') \gexec
COMMENT ON ROLE :"name" IS :'mark';
ALTER ROLE :"name" PASSWORD :'password';
COMMIT;

-- CREATE DATABASE cannot share a transaction with the comment, so the database gets its name only with the mark.
SELECT NOT EXISTS (SELECT FROM pg_database
  WHERE datname = :'name' AND shobj_description(oid, 'pg_database') = :'mark') AS is_missing \gset
\if :is_missing
  DROP DATABASE IF EXISTS :"unfinished";
  CREATE DATABASE :"unfinished" OWNER :"name";
  BEGIN;
  REVOKE ALL ON DATABASE :"unfinished" FROM PUBLIC;
  COMMENT ON DATABASE :"unfinished" IS :'mark';
  ALTER DATABASE :"unfinished" RENAME TO :"name";
  COMMIT;
\endif
SQL

-- Lets Carpool look up SCRAM verifiers without being a superuser.
-- Run it once, as a superuser, in the database that auth_database names (postgres by default),
-- then give the role a password with psql's \password carpool_auth. In Carpool's config:
--
--   auth_user: carpool_auth
--   auth_password_file: /etc/carpool/auth-password
--   auth_query: SELECT * FROM carpool_auth.lookup($1)

CREATE ROLE carpool_auth LOGIN;

-- The schema stays the superuser's, so that the role cannot replace the function.
CREATE SCHEMA carpool_auth;
GRANT USAGE ON SCHEMA carpool_auth TO carpool_auth;

-- Superusers are left out, so that this role's password does not give away their verifiers.
CREATE FUNCTION carpool_auth.lookup(wanted text)
RETURNS TABLE (username text, password text)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
  SELECT rolname::text, rolpassword
  FROM pg_catalog.pg_authid
  WHERE rolname = wanted::name
    AND rolcanlogin
    AND NOT rolsuper
    AND rolname <> 'carpool_auth'
    AND (rolvaliduntil IS NULL OR rolvaliduntil > now())
$$;

REVOKE ALL ON FUNCTION carpool_auth.lookup(text) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION carpool_auth.lookup(text) TO carpool_auth;

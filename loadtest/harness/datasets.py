"""The data that workloads read. A set is loaded only if a chosen workload names it."""

from harness.pgbench import SCALE
from harness.process import call
from harness.site import CATALOG, MAIN, MD5_USER, Site

TENANTS = 2000
TABLES = 50_000
CUSTOMERS = 10_000
ORDERS = 200_000
PROFILES = 100_000
NOTE_TENANTS = 200
NOTES_EACH = 1000


def _load(site: Site, script: str, database: str = MAIN) -> None:
    site.cluster.sql(f"SET ROLE {MD5_USER};\n{script}", database)


def accounts(site: Site) -> None:
    cluster = site.cluster
    env = cluster.env(cluster.port, MAIN, MD5_USER)
    call([cluster.bin / "pgbench", "--initialize", "--quiet", f"--scale={SCALE}"], env=env)


def shop(site: Site) -> None:
    script = f"""
        CREATE TABLE customer (
            id int PRIMARY KEY, name varchar(80) NOT NULL, email text UNIQUE, profile jsonb,
            active boolean NOT NULL DEFAULT true);
        INSERT INTO customer SELECT n, 'Customer ' || n, n || '@example.com',
            jsonb_build_object('tier', n % 4) FROM generate_series(1, {CUSTOMERS}) n;
        CREATE TABLE purchase (
            id bigserial PRIMARY KEY, customer_id int REFERENCES customer, status text,
            total numeric(10, 2) CHECK (total >= 0), placed timestamptz DEFAULT now());
        INSERT INTO purchase (customer_id, status, total, placed)
            SELECT n % {CUSTOMERS} + 1, (ARRAY['new', 'paid', 'sent'])[n % 3 + 1], n % 9973 / 7.0,
                timestamptz '2025-01-01' + n * interval '1 minute'
            FROM generate_series(1, {ORDERS}) n;
        CREATE INDEX ON purchase (customer_id, placed);
        CREATE VIEW receipt AS SELECT p.id, c.name, p.total
            FROM purchase p JOIN customer c ON c.id = p.customer_id;
        VACUUM ANALYZE customer, purchase"""
    _load(site, script)


def applications(site: Site) -> None:
    """The superuser owns these, so that row-level security applies to the benchmark's users."""
    script = f"""
        CREATE TABLE note (
            id int PRIMARY KEY, tenant int NOT NULL, body text, updated_at timestamptz);
        INSERT INTO note SELECT n, n % {NOTE_TENANTS}, md5(n::text), now()
            FROM generate_series(0, {NOTE_TENANTS * NOTES_EACH} - 1) n;
        CREATE FUNCTION current_tenant() RETURNS int LANGUAGE sql STABLE
            AS $$SELECT nullif(current_setting('app.tenant', true), '')::int$$;
        ALTER TABLE note ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON note USING (tenant = current_tenant());
        CREATE FUNCTION balance_of(account int) RETURNS int LANGUAGE plpgsql STABLE AS $$BEGIN
            RETURN (SELECT abalance FROM pgbench_accounts WHERE aid = account); END$$;
        CREATE TABLE profile (id int PRIMARY KEY, visits int NOT NULL, updated_at timestamptz)
            WITH (fillfactor = 50);
        INSERT INTO profile SELECT n, 0, now() FROM generate_series(1, {PROFILES}) n;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN NEW.updated_at = now(); RETURN NEW; END$$;
        CREATE TRIGGER touch BEFORE UPDATE ON profile FOR EACH ROW EXECUTE FUNCTION touch();
        GRANT SELECT, UPDATE ON note, profile TO {MD5_USER};
        VACUUM ANALYZE note, profile"""
    site.cluster.sql(script, MAIN)


def routines(site: Site) -> None:
    script = """
        CREATE TABLE event (id bigserial PRIMARY KEY, account int, at timestamptz DEFAULT now());
        CREATE TABLE sink (line text);
        CREATE FUNCTION balance(account int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
            RETURN (SELECT abalance FROM pgbench_accounts WHERE aid = account); END $$;
        CREATE PROCEDURE look_up(account int) LANGUAGE plpgsql AS $$ BEGIN
            PERFORM abalance FROM pgbench_accounts WHERE aid = account; END $$"""
    _load(site, script)


def tenants(site: Site) -> None:
    script = f"""
        SELECT format('CREATE SCHEMA tenant_%s', n),
            format('CREATE TABLE tenant_%s.tenant AS SELECT %1$s AS id', n)
        FROM generate_series(0, {TENANTS} - 1) n \\gexec"""
    _load(site, script)


def tables(site: Site) -> None:
    script = f"""
        SELECT string_agg(format('CREATE TABLE t_%s (id int)', n), ';')
        FROM generate_series(1, {TABLES}) n GROUP BY n / 500 \\gexec
        RESET ROLE;
        ANALYZE pg_class, pg_attribute, pg_type, pg_depend"""
    _load(site, script, CATALOG)

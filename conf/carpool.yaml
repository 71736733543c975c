# java -jar target/carpool.jar --config conf/carpool.yaml
#
# Changes to this file take effect within a few seconds. docs/settings.md lists every key.
# The keys that are set here have their default values.

backend: 127.0.0.1:5432         # or failover candidates: [db1:5432, db2:5432]

listen_host: 127.0.0.1          # "*" is every interface
listen_port: 6432
http_host: 127.0.0.1            # /metrics, /healthz, /readyz and the dashboard
http_port: 9127

poolers: auto                   # one per 4 vCPUs; each has its own pools
pool_mode: transaction
max_pool_size: 50               # per database and user, in each pooler
min_pool_size: 0
max_client_connections: 5000    # per pooler
query_wait_timeout: 120         # seconds; 500ms, 10m and 1h work too

# PostgreSQL checks passwords, which Carpool accepts over TLS, loopback or a Unix socket.
# For clients on other machines, change listen_host and set the three tls keys.
# Relative paths start at this file's directory.
#tls_cert_file: server.crt
#tls_key_file: server.key
#tls_mode: required

# Verifies PostgreSQL's certificate. Without it, whoever is in between can get the passwords.
#backend_sslrootcert: db-ca.crt

# Has Carpool check passwords itself, by SCRAM or MD5.
#auth_file: userlist.txt

# Who may use the console, the database named "carpool".
#admin_users: [postgres]

# A user's entry beats a database's, which beats the keys above.
#databases:
#  reports:
#    name: app
#    backend: [db1:5432, db2:5432]
#    backend_target: prefer-standby
#    max_pool_size: 10
#    max_db_connections: 20     # over all users and poolers
#users:
#  migrator:
#    pool_mode: session

backend: postgres:5432

listen_host: 0.0.0.0
tls_cert_file: /etc/carpool/tls/tls.crt
tls_key_file: /etc/carpool/tls/tls.key
tls_mode: required
auth_file: /etc/carpool/secret/userlist.txt
# The console's user needs a line in auth_file, and no role in PostgreSQL.
admin_users: [operator]

http_host: 0.0.0.0
http_user: operator
http_password_file: /etc/carpool/secret/dashboard-password

# Replicas are the unit of scale. Without a CPU limit, auto would count the node's CPUs.
poolers: 1
# During a rollout, 4 old replicas may drain beside 4 new ones. 8 x 11 connections fit PostgreSQL's
# default max_connections of 100; raise both numbers in step with yours.
max_server_connections: 11
max_pool_size: 10

# Covers pools that replace their connections every 5 minutes. See terminationGracePeriodSeconds.
shutdown_timeout: 330s

cancel_peers: carpool-peers:6432
log_format: json

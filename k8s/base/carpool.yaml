backend: postgres:5432

listen_host: 0.0.0.0
http_host: 0.0.0.0
auth_file: /etc/carpool/secret/userlist.txt

# Replicas are the unit of scale. Without a CPU limit, auto would count the node's CPUs.
poolers: 1
# PostgreSQL may see this many connections per replica, for each database and user.
max_pool_size: 20

cancel_peers: carpool-peers:6432
log_format: json

auth_type = trust
pool_mode = statement

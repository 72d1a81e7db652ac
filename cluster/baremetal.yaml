# A Ray cluster on Linux machines of your own, which Ray reaches by SSH. See docs/cluster.md.
# Fill in the addresses, the user and the key, or let `rllib_aprl cluster write-baremetal` do it.
# Then, from the root of the repository:
#
#   ray up cluster/baremetal.yaml
#
# `ray up` and `ray down` stop any other Ray that the user runs on these machines.
cluster_name: aprl

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]

auth:
  ssh_user: YOUR_USER
  # It is copied to the head, which logs in to the workers with it: use a key made for this.
  ssh_private_key: ~/.ssh/rllib_aprl
  # Ray's own connection never checks a host's key, so it goes through one that does. Log in to the
  # head once yourself first, so that ~/.ssh/known_hosts has it.
  ssh_proxy_command: >-
    ssh -i ~/.ssh/rllib_aprl -o StrictHostKeyChecking=yes -W localhost:22 %r@%h

# `ray up` copies your ~/.ray/auth_token to the head, making one if need be, and the head copies it
# to each worker. Without it nothing can join the cluster or use its dashboard.
auth_mode: token

# The project, as it is on this machine. The head installs it, and passes it on to the workers.
file_mounts:
  ~/.rllib_aprl/checkout/pyproject.toml: pyproject.toml
  ~/.rllib_aprl/checkout/README.md: README.md
  ~/.rllib_aprl/checkout/configs: configs
  ~/.rllib_aprl/checkout/rllib_aprl: rllib_aprl
rsync_exclude: [__pycache__]
cluster_synced_files: [~/.rllib_aprl/build]

setup_commands: []  # empty, because Ray's default installs a nightly build of itself
worker_setup_commands:
  - bash ~/.rllib_aprl/checkout/rllib_aprl/cloud/install.sh worker
head_setup_commands:
  - bash ~/.rllib_aprl/checkout/rllib_aprl/cloud/install.sh head

head_start_ray_commands:
  - ray stop
  # Version 2 of the autoscaler never starts the workers of a `local` provider.
  - >-
    ulimit -n 65536; export RAY_enable_autoscaler_v2=0;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  # `ray down` reaches only the head. With --block, all of a worker's Ray ends once that has gone.
  - >-
    ulimit -n 65536;
    nohup setsid --fork ray start --address=$RAY_HEAD_IP:6379 --block
    >~/.rllib_aprl/ray.log 2>&1 </dev/null

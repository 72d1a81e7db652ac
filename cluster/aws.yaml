# A Ray cluster on AWS: an on-demand head, and spot workers while there is work for them.
# From the root of the repository:
#
#   rllib_aprl cluster check cluster/aws.yaml     # optional, and free
#   ray up cluster/aws.yaml
#   ray attach cluster/aws.yaml
#   rllib_aprl train --config configs/sumo.yaml   # on the head
#   ray down cluster/aws.yaml
#
# With this file Ray makes its own role and firewall. The head may then use all of EC2 and S3, and
# SSH (by key) is open to every address. `rllib_aprl cluster write` narrows both. See docs/cluster.md.
cluster_name: aprl
max_workers: 10
upscaling_speed: 10  # all that are needed start at once
idle_timeout_minutes: 5

metadata:
  rllib_aprl:
    format_version: 1
    # An S3 bucket's name, for `rllib_aprl cluster check` to look for.
    bucket: null
    # The ARN of an SNS topic, which is told when the head has been idle for half a day.
    alarm_topic: null

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false  # `ray down` terminates; a stopped node's disk would still be billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8}  # half of its cores: the rest are for drivers and Ray itself
    max_workers: 0
    node_config:
      InstanceType: c7i.4xlarge
      # EC2 looks up the region's own Ubuntu 24.04. Workers get whichever image the head got.
      ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  worker:
    resources: {CPU: 32}
    min_workers: 0
    max_workers: 10
    node_config:
      InstanceType: c7i.8xlarge
      # EC2 looks up the region's own Ubuntu 24.04. Workers get whichever image the head got.
      ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 50, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceMarketOptions: {MarketType: spot}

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
  - rllib_aprl cluster prepare-head  # here for `ray up --no-restart`

head_start_ray_commands:
  - rllib_aprl cluster prepare-head  # fixes the workers' image, and sets the idle alarm
  - ray stop
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/.rllib_aprl/autoscaler.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
  - >-
    nohup setsid --fork rllib_aprl cluster watch-spot --metadata-url http://169.254.169.254
    >>~/.rllib_aprl/spot.log 2>&1 </dev/null

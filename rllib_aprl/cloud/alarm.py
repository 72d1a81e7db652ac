"""The CloudWatch alarm for a head that has been left running."""

from rllib_aprl.cloud.account import Account

_IDLE_PERCENT = 20
_IDLE_HOURS, _OF_HOURS = 12, 24


def alarm_name(cluster: str) -> str:
    return f"{cluster}-idle"


def set_idle_alarm(account: Account, cluster: str, topic: str) -> str:
    """Replaces any earlier alarm of the cluster, and says what the new one does."""
    head, name = account.head(cluster)["InstanceId"], alarm_name(cluster)
    rule = f"mean CPU is below {_IDLE_PERCENT}% in {_IDLE_HOURS} of {_OF_HOURS} hours"
    account.client("cloudwatch").put_metric_alarm(
        AlarmName=name,
        AlarmDescription=f"The head of '{cluster}' is idle: its {rule}. `ray down` ends it.",
        AlarmActions=[topic],
        Namespace="AWS/EC2",
        MetricName="CPUUtilization",
        Dimensions=[{"Name": "InstanceId", "Value": head}],
        Statistic="Average",
        Period=3600,
        ComparisonOperator="LessThanThreshold",
        Threshold=_IDLE_PERCENT,
        DatapointsToAlarm=_IDLE_HOURS,
        EvaluationPeriods=_OF_HOURS,
        TreatMissingData="notBreaching",
    )
    return f"The alarm {name} notifies {topic} if {head}'s {rule}."

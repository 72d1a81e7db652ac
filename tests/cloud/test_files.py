"""The shipped cluster files, and reading any cluster file."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from ray.autoscaler._private.util import prepare_config, validate_config

from rllib_aprl.cloud.rendering import Installable, aws_file, baremetal_file
from rllib_aprl.cloud.settings import AwsSettings, Machines
from tests.support import ROOT

AWS, BAREMETAL = ROOT / "cluster/aws.yaml", ROOT / "cluster/baremetal.yaml"
VCPUS = {"c7i.4xlarge": 16, "c7i.8xlarge": 32}


def shipped_texts():
    """To write the files again: `python -m tests.cloud.test_files`."""
    here = Installable.checkout(Path())
    return {AWS: aws_file(AwsSettings(), here, VCPUS), BAREMETAL: baremetal_file(Machines(), here)}


def test_the_shipped_files_are_what_the_writer_gives_by_default():
    for path, text in shipped_texts().items():
        assert path.read_text() == text, shipped_texts.__doc__


@pytest.mark.parametrize("path", [AWS, BAREMETAL], ids=lambda path: path.name)
def test_ray_accepts_a_shipped_file_and_none_of_its_own_commands_get_in(path):
    written = yaml.safe_load(path.read_text())
    config = prepare_config(written)
    validate_config(config)
    for key in [key for key in config if key.endswith("_commands") and config[key]]:
        assert config[key] == written[key]
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert all((ROOT / local).exists() for local in config["file_mounts"].values())


def test_the_nodes_get_all_that_the_wheel_is_built_from_and_a_torch_that_suits_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {project["project"]["readme"], *wheel["packages"], *wheel["force-include"]}
    assert needed <= set(yaml.safe_load(AWS.read_text())["file_mounts"].values())

    script = (ROOT / "rllib_aprl/cloud/install.sh").read_text()
    (version,) = re.findall(r"torch==([\d.]+)\+cpu", script)
    (torch,) = [
        r for r in map(Requirement, project["project"]["dependencies"]) if r.name == "torch"
    ]
    assert version in torch.specifier


@given(st.sampled_from(["no", "123", "1e3", "null", "0x1f"]), st.text(min_size=1, max_size=12))
def test_names_and_paths_stay_text(name, folder):
    source = Installable.checkout(Path("/", folder.replace("\0", "")))
    config = yaml.safe_load(baremetal_file(Machines(name=name, head=name, user=name), source))
    assert config["cluster_name"] == config["provider"]["head_ip"] == name
    assert config["file_mounts"] == source.mounts


def test_an_installed_wheel_sends_itself_to_the_nodes(tmp_path):
    from zipfile import ZipFile

    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "key").touch()
    arguments = ["cluster", "write-baremetal", "--head", "lab1", "--user", "me", "--key", "key"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.check_call(
        [sys.executable, "-m", "rllib_aprl", *arguments], cwd=tmp_path, env=environment
    )
    config = yaml.safe_load((tmp_path / "baremetal.yaml").read_text())
    package, records = map(Path, config["file_mounts"].values())
    assert package == tmp_path / "site/rllib_aprl"
    assert (package / "cloud/install.sh").is_file()
    assert (records / "METADATA").is_file()


def test_a_bare_metal_file_is_written_and_checked(command, private_home):
    (private_home / "lab").touch()
    write = ["cluster", "write-baremetal", "--head", "lab1", "--user", "me", "--key", "~/lab"]
    assert command(*write, "--worker", "lab2", "--worker", "lab3")[0] == 0
    config = yaml.safe_load(Path("baremetal.yaml").read_text())
    assert config["provider"] == {
        "type": "local",
        "head_ip": "lab1",
        "worker_ips": ["lab2", "lab3"],
    }
    assert "-i ~/lab -o StrictHostKeyChecking=yes" in config["auth"]["ssh_proxy_command"]
    assert command("cluster", "check", "baremetal.yaml")[0] == 0

    before = Path("baremetal.yaml").read_text()
    for extra, expected in [
        ([], "Add --force"),
        (["--force", "--worker", "lab1"], "named twice"),
        (["--force", "--worker", "lab2; reboot"], "not a host's name"),
        (["--force", "--key", "absent"], "is missing"),
    ]:
        status, _, message = command(*write, *extra)
        assert (status, expected in message) == (2, True), message
    assert Path("baremetal.yaml").read_text() == before


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        (AWS, "", "", "Run this from the repository's root"),
        (AWS, "\n", "\r\n", "Run this from the repository's root"),
        (AWS, "idle_timeout_minutes", "idle_minutes", "'idle_minutes' was unexpected"),
        (AWS, "{CPU: 32}", "{CPU: many}", "worker.resources.CPU"),
        (AWS, "alarm_topic:", "alarm_topics:", "Did you mean 'alarm_topic'?"),
        (AWS, "format_version: 1", "format_version: 2", "Upgrade rllib_aprl"),
        (AWS, "head_node_type: head", "head_node_type: boss", "head_node_type"),
        (AWS, "type: aws", "type: gcp", "aws or local"),
        (AWS, "auth:", "auth: [", "not valid YAML"),
        (BAREMETAL, "", "", "still has HEAD_ADDRESS"),
        (BAREMETAL, "head_ip", "head", "has no head_ip"),
    ],
)
def test_a_faulty_file_is_refused_before_aws_is_asked(command, aws, path, old, new, expected):
    Path("cluster.yaml").write_bytes(path.read_text().replace(old, new).encode("utf-8-sig"))
    status, printed, message = command("cluster", "check", "cluster.yaml")
    assert (status, printed) == (2, "")
    assert expected in message


if __name__ == "__main__":
    for shipped, shipped_text in shipped_texts().items():
        shipped.write_text(shipped_text)

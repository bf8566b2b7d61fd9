import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from deploy.local_stack import DEPLOY, IMAGE_ENVIRONMENT

ROOT = DEPLOY.parent
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def services(compose):
    return compose()["services"]


def mounts(service):
    return {mount["target"]: mount for mount in service["volumes"]}


def on_the_host(service, path):
    [(target, mount)] = (each for each in mounts(service).items() if path.startswith(each[0]))
    return Path(mount["source"], Path(path).relative_to(target))


def test_ports_are_on_loopback_and_images_are_pinned(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4
    images = [service["image"] for service in services.values() if "build" not in service]
    for image in images + re.findall(r"^FROM (\S+)", DOCKERFILE, re.M):
        assert re.search(r":v?\d+\.\d+\.\d+", image)


def test_no_password_is_built_in_and_grafana_has_no_account(services):
    environments = [IMAGE_ENVIRONMENT, *(each.get("environment", {}) for each in services.values())]
    given = {name for environment in environments for name, value in environment.items() if value}
    assert not [name for name in given if re.search("(PASSWORD|TOKEN|SECRET)$", name)]
    grafana = services["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_the_broker_is_the_one_that_the_tests_use_and_keeps_its_data(services):
    kafka, pom = services["kafka"], (DEPLOY / "kafka/pom.xml").read_text()
    assert f"<kafka.version>{kafka['image'].partition(':')[2]}<" in pom
    assert mounts(kafka)[kafka["environment"]["KAFKA_LOG_DIRS"]]["type"] == "volume"


def test_the_lone_broker_flushes_each_record_before_it_acknowledges(services):
    assert services["kafka"]["environment"]["KAFKA_LOG_FLUSH_INTERVAL_MESSAGES"] == "1"


def test_a_moved_kafka_port_is_also_advertised(compose):
    kafka = compose(KAFKA_PORT="29092")["services"]["kafka"]
    assert kafka["ports"][0]["published"] == "29092"
    assert kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"].endswith("//127.0.0.1:29092")


def test_grafana_is_led_to_the_dashboards_and_to_prometheus(services):
    grafana = services["grafana"]

    def provisioned(kind):
        [path] = on_the_host(grafana, f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(path.read_text())

    [provider] = provisioned("dashboards")["providers"]
    dashboards = list(on_the_host(grafana, provider["options"]["path"]).glob("*.json"))
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert len(dashboards) == 3 and on_the_host(grafana, home) in dashboards
    [source] = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    scraping = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]


def test_the_gpu_override_gives_each_of_its_services_cuda_and_a_device(compose):
    services = compose("gpu")["services"]
    assert services["worker"]["deploy"]["replicas"] == 2
    for name in ("first-model", "worker", "trainer"):
        service = services[name]
        [device] = service["deploy"]["resources"]["reservations"]["devices"]
        assert device["capabilities"] == ["gpu"]
        assert service["environment"]["FLOORCAST_DEVICE"] == "cuda"
        assert "cpu" not in service["build"]["args"]["TORCH_INDEX"]
        assert all(f"\nARG {argument}=" in DOCKERFILE for argument in service["build"]["args"])


def test_triton_has_a_compiler_and_a_place_to_run_its_code_from(compose):
    assert re.search(r"apt-get install .* gcc libc6-dev", DOCKERFILE.rpartition("\nFROM ")[2])
    assert IMAGE_ENVIRONMENT["TRITON_CACHE_DIR"].startswith("/tmp/")
    services = compose("gpu")["services"]
    for name in ("first-model", "worker", "trainer"):
        assert services[name]["tmpfs"] == ["/tmp:exec"]  # Docker's default is noexec.


def test_numba_keeps_its_code_where_a_read_only_container_may_write(services):
    assert IMAGE_ENVIRONMENT["NUMBA_CACHE_DIR"].startswith("/tmp/")
    assert all(each["tmpfs"] == ["/tmp"] for each in services.values() if "build" in each)


def test_only_the_board_gets_the_secrets_of_the_channels(compose):
    services = compose(FLOORCAST_SMTP_PASSWORD="secret")["services"]
    given = {name: each.get("environment", {}) for name, each in services.items()}
    assert [name for name in given if given[name].get("FLOORCAST_SMTP_PASSWORD")] == ["board"]
    assert given["board"].items() > given["worker"].items()


@pytest.mark.parametrize("overrides", [(), ("gpu",), ("plant",)])
def test_the_services_that_share_the_private_model_store_are_one_user(compose, overrides):
    services = compose(*overrides)["services"].values()
    sharing = [each for each in services if "/data" in mounts(each)]
    assert len(sharing) >= 4
    assert {(each["build"]["dockerfile"], each.get("user")) for each in sharing} == {
        ("deploy/Dockerfile", None)
    }


def test_a_plant_of_your_own_shares_nothing_with_the_shop(compose):
    shop, plant = compose(), compose("plant")
    volumes = [{volume["name"] for volume in each["volumes"].values()} for each in (shop, plant)]
    assert not volumes[0] & volumes[1]
    for service in (each for each in plant["services"].values() if "build" in each):
        assert service["command"][0] != "shop"
        assert mounts(service)["/plant"]["source"] == str(ROOT / "plant")
        assert mounts(service)["/data"]["type"] == "volume"


def test_the_build_is_given_the_whole_package_and_does_not_run_as_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    needed = {"pyproject.toml", project["project"]["readme"], "deploy/entrypoint.sh"}
    needed |= {*project["tool"]["setuptools"]["package-dir"].values()}
    assert "*" in lines and {line[1:] for line in lines if line.startswith("!")} == needed
    assert re.search(r"^USER [1-9]", DOCKERFILE.rpartition("\nFROM ")[2], re.M)


def test_a_token_that_is_given_is_not_stored(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    given = {"PATH": path, "TOKEN_FILE": tmp_path / "token", "FLOORCAST_TOKEN": "mine"}
    assert b"worker" in subprocess.check_output(
        ["sh", DEPLOY / "entrypoint.sh", "--help"], env=given
    )
    assert not list(tmp_path.iterdir())

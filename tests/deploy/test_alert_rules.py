import re
from pathlib import Path

import yaml
from deploy.local_stack import DEPLOY

STORIES = Path(__file__).with_name("alert_stories.yml")


def test_prometheus_takes_its_configuration(promtool):
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_each_rule_fires_in_its_story_and_not_before(promtool):
    promtool("test", "rules", STORIES)


def test_each_rule_has_a_story_and_is_in_the_manual():
    rules = set(re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text()))
    checks = [
        c
        for story in yaml.safe_load(STORIES.read_text())["tests"]
        for c in story["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == rules
    assert {check["alertname"] for check in checks if not check.get("exp_alerts")} == rules
    manual = (DEPLOY.parent / "docs/guides/troubleshooting.md").read_text()
    assert set(re.findall(r"`(Floorcast\w+)`", manual)) == rules

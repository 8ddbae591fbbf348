"""Helm 3 and 4, and the project's chart."""

import json
from pathlib import Path

import pytest
import yaml

from tests.lab import PROJECT
from tests.lab.sandbox import run, unavailable
from tests.lab.tools import MissingToolError, conda_bin

CHART = PROJECT / "configs/helm/nodemuster"
MAJORS = (3, 4)
# For a test whose fixture `helm` takes the major version.
with_each_helm = pytest.mark.parametrize("helm", MAJORS, indirect=True, ids="helm-{}".format)


def helm_program(major):
    """Downloads, so call it before closing the network."""
    try:
        return conda_bin(f"helm-{major}", f"kubernetes-helm={major}") / "helm"
    except MissingToolError as error:
        return unavailable(str(error))


class Helm:
    def __init__(self, major, home, kubeconfig=None, *, release="ours", namespace="elsewhere"):
        self.major, self.release, self.namespace = major, release, namespace
        self._program = helm_program(major)
        self._env = {"HOME": str(home), "KUBECONFIG": str(kubeconfig or Path(home) / "none")}

    def run(self, *arguments, **options):
        return run(self._program, f"--namespace={self.namespace}", *arguments, env=self._env, **options)

    def template(self, values, *flags, **options):
        return self.run("template", self.release, CHART, "-f-", *flags, input=json.dumps(values), **options)

    def objects(self, values):
        return by_kind_and_name(self.template(values).stdout)

    def install(self, values, *flags, chart=CHART):
        """Or upgrades."""
        flags = ("--install", "--create-namespace", "-f-", *flags)
        return self.run("upgrade", self.release, chart, *flags, input=json.dumps(values))

    def package(self, chart, folder):
        self.run("package", chart, f"--destination={folder}")
        return next(Path(folder).glob("*.tgz"))

    def uninstall(self, *flags):
        self.run("uninstall", self.release, *flags)


def by_kind_and_name(text):
    documents = yaml.load_all(text, yaml.CSafeLoader)
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}

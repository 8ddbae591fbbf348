"""nodemuster: checks a node against a pool's DaemonSets before it joins."""

from agent.compat.importer import install

__version__ = "0.2.0"


install()

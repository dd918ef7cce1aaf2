"""Hosts, wires and Fourwire nodes in private namespaces, for tests and benchmarks."""

from .capture import Capture
from .host import Host
from .lab import Lab
from .mesh import Mesh
from .node import Node, Result, Running
from .tailnet import Tailnet
from .util import LabError, Unavailable, stop_processes, wait_for
from .wire import End, Wire

__all__ = ["Capture", "End", "Host", "Lab", "LabError", "Mesh", "Node", "Result", "Running",
           "Tailnet", "Unavailable", "Wire", "stop_processes", "wait_for"]

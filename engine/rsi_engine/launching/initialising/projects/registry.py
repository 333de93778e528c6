"""Lists the kinds of project in the order in which `init` tries them."""

from rsi_engine.launching.initialising.projects.base import Project
from rsi_engine.launching.initialising.projects.go import Go
from rsi_engine.launching.initialising.projects.make import Make
from rsi_engine.launching.initialising.projects.python import Python
from rsi_engine.launching.initialising.projects.rust import Rust

PROJECTS: list[type[Project]] = [Rust, Go, Python, Make]

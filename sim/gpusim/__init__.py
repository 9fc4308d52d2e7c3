"""Builds the file tree of a simulated GPU node from a small description. See docs/simulator.md."""

from .build import BuiltContainer, BuiltNode, build_node
from .change import change_node
from .schema import DescriptionError

__all__ = ["BuiltContainer", "BuiltNode", "DescriptionError", "build_node", "change_node"]

"""Compiles the graphs that prepare photos: `python -m occasion.export.photo_graphs`.

The runtime has no `onnx`, so the results are kept beside their sources.
"""

import onnx

from occasion.runtime.images.resampling import GRAPH_NAMES, GRAPHS
from occasion.runtime.support.files import write_atomically


def compile_graph(name: str) -> onnx.ModelProto:
    sources = [(GRAPHS / f"{part}.onnxtxt").read_text() for part in (name, "shared")]
    return onnx.parser.parse_model("\n".join(sources))


if __name__ == "__main__":
    for graph_name in GRAPH_NAMES:
        write_atomically(
            GRAPHS / f"{graph_name}.onnx", compile_graph(graph_name).SerializeToString()
        )

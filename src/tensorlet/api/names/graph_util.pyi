from tensorlet.api.v1.graphs import import_graph_def as import_graph_def

from tensorlet.formats.protos import Summary as Summary

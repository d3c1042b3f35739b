_base_: ../p-gcn/small.yaml
model: {context_width: 32, graph_dropout: 0}

_base_: ../p-gcn/paper.yaml
model: {context_width: 512, graph_dropout: 0}
training: {epochs: 900}

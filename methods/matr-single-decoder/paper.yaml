_base_: ../matr/paper.yaml
model: {single_decoder: true}

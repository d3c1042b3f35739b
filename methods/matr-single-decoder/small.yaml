_base_: ../matr/small.yaml
model: {single_decoder: true}

_base_: ../matr/small.yaml
model: {use_flag: false}

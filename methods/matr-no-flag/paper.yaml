_base_: ../matr/paper.yaml
model: {use_flag: false}

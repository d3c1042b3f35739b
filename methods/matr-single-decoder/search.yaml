_base_: ../matr/search.yaml

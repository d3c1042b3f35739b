_base_: ../actionformer/search.yaml

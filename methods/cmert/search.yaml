_base_: ../oad-threshold/search.yaml

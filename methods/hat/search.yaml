_base_: ../oat-osn/search.yaml

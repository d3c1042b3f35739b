_base_: ../p-gcn/search.yaml

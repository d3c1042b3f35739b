_base_: ../oat-online-nms/search.yaml

summary: OAT with MATR's online NMS
class: ontal_bench.models.oat:Oat
weights_of: oat-osn

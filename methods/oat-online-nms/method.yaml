summary: OAT with MATR's online NMS
class: ontal_bench.methods.oat:Oat
weights_of: oat-osn

summary: OAT that emits the first proposal over the threshold
class: ontal_bench.models.oat:Oat
weights_of: oat-osn

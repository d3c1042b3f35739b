summary: Two switches and an interval classifier (Kang et al., ECCV 2024)
class: ontal_bench.methods.actionswitch:ActionSwitch
